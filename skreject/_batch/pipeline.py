"""The stages of a batch fit, in order: the same for our learners and for a user's model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.blend.weights import Blend
from skreject._batch.calibration.grouping import ColumnValues
from skreject._batch.calibration.rows import CalibrationRows
from skreject._batch.domain.explanation import Explainer
from skreject._batch.domain.fitting import DISTANCES, Reliance
from skreject._batch.domain.surrogate import imitate
from skreject._batch.effects.effects import Blended, Effects
from skreject._batch.estimate import Estimate
from skreject._batch.folds.distinct import refine
from skreject._batch.folds.splits import Folds
from skreject._batch.held_out import HeldOut, out_of_fold
from skreject._batch.learners.learner import Learner, Outputs, TrainingSet
from skreject._batch.learners.neighbors import NEIGHBORS, fit_neighbors
from skreject._batch.model import BatchModel
from skreject._batch.recipe import Recipe
from skreject._batch.risk.fitting import Risk
from skreject._batch.risk.signals import collect, with_denser
from skreject._batch.tools.arrays import Indices
from skreject._batch.tools.progress import Progress
from skreject._batch.tools.threads import one_blas_thread
from skreject._batch.training_set import make_training_set
from skreject._columns import take_rows
from skreject._data import Floats

# The log of a squared normal error has a variance of about 5, but a variance is estimated as well
# as a mean whose noise has this one.
LOG_ERROR_VARIANCE = 2.0
# Where this many rows have equal features, new rows will have those very features too.
COMMON_ROWS = 5


class Fitted(NamedTuple):
    """What a fit leaves."""

    model: BatchModel
    calibration_rows: CalibrationRows
    explainer: Explainer
    folds: Folds


def fit_pipeline(
    recipe: Recipe,
    X: Any,
    y: Floats,
    weight: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
) -> Fitted:
    """Fit on a checked table. `y` has two axes."""
    with Progress(len(recipe.learners) + 3, shown=recipe.verbose) as progress:
        with progress.stage("columns"):
            data = make_training_set(recipe, X, y, weight, groups, rng, progress)
        learners, outputs = _fit_learners(recipe, data, rng)
        refitted: dict[str, Outputs] = {}
        if data.folds.leave_rows_unused and not recipe.refits:
            # Such folds give the right errors, but models that have missed many rows.
            progress.bar.total += len(learners)
            fuller = replace(data, folds=data.folds.completed())
            learners, refitted = _fit_learners(recipe, fuller, rng)
        with np.errstate(all="ignore"), one_blas_thread():
            return _fit_on_held_out(recipe, HeldOut(data, outputs), learners, refitted, rng)


def _fit_learners(
    recipe: Recipe, data: TrainingSet, rng: np.random.Generator
) -> tuple[dict[str, Learner], dict[str, Outputs]]:
    def fit(name: str, rng: np.random.Generator) -> tuple[Learner, Outputs]:
        with data.progress.stage(name):
            return recipe.learners[name](data, rng)

    first, *others = zip(recipe.learners, rng.spawn(len(recipe.learners)), strict=True)
    with ThreadPoolExecutor(1) as pool:
        running = [pool.submit(fit, *other) for other in others]
        try:
            fitted = [fit(*first), *(future.result() for future in running)]
        except BaseException:
            data.progress.cancelled = True
            raise
    learners, outputs = zip(*fitted, strict=True)
    names = recipe.learners
    return dict(zip(names, learners, strict=True)), dict(zip(names, outputs, strict=True))


def _fit_on_held_out(
    recipe: Recipe,
    held: HeldOut,
    learners: dict[str, Learner],
    refitted: dict[str, Outputs],
    rng: np.random.Generator,
) -> Fitted:
    """The stages from the blend to the domain.

    If the `learners` were fitted again on fuller folds, `refitted` holds their outputs.
    """
    data, scale, fold = held.data, held.scale, held.fold
    with data.progress.stage("blend"):
        # The neighbours need to know which features count, so a first blend goes without them.
        blend = recipe.blend(held)
        first = out_of_fold(blend.combine(held.outputs, len(fold)), fold)
        noise = np.average(held.errors(first) ** 2, axis=0, weights=held.weight)
        mean = imitate(data, scale.standardize(first), noise, rng)
        blend, denser = _add_neighbors(recipe, held, learners, blend, mean.effect, rng)
        by_fold = blend.combine(held.outputs, len(fold))
        smooth = out_of_fold(by_fold, fold)

        blended = Blended(partial(blend.predict, learners), mean.effect > 0)
        effects = Effects([], smooth, np.ones(smooth.shape), np.ones(smooth.shape))
        for add_effects in recipe.effects:
            effects = add_effects(held, blended, effects, rng)

    with data.progress.stage("risk"):
        signals = collect(held.outputs, by_fold)
        risk, own_risk = recipe.risk(held, signals, effects, rng)
        final = held.outputs | refitted
        by_fold = blend.combine(final, len(fold))
        prediction = out_of_fold(by_fold, fold) + (effects.prediction - smooth)
        signals_as_new = with_denser(collect(final, by_fold), denser)
        risk_as_new = risk.judge(held.rows, signals_as_new, scale.standardize(prediction))
        variance = np.exp(own_risk.log_variance) * effects.inflation
        mean_loss = float(np.average(variance * scale.spread**2, 0, held.weight).mean())

        spread = imitate(data, risk_as_new.log_variance, 0 * noise + LOG_ERROR_VARIANCE, rng)
        reliance = Reliance(
            effect=mean.effect / (noise.mean() + 1e-16),
            relied=(mean.effect > 0) | (spread.effect > 0),
            distances={n: out_of_fold(signals[n], fold)[:, 0] for n in DISTANCES if n in signals},
            mean_variance=mean_loss / np.mean(scale.spread**2),
        )
        domain, outside = recipe.domain(data, reliance)

    model = BatchModel(
        encoder=data.encoder,
        scaler=data.scaler,
        label_scale=scale,
        label_range=data.label_range,
        learners=learners,
        blend=blend,
        factors=effects.factors,
        risk=risk,
        mean_loss=mean_loss,
        domain=domain,
    )

    def estimate(risk: Risk, inflation: Floats) -> Estimate:
        prediction = np.where(held.valid[:, None], effects.prediction, np.nan)
        variance = np.exp(risk.log_variance) * inflation
        return model.conclude(
            held.rows.features, prediction, variance, risk.log_loss, outside, reliance.distances
        )

    calibration_rows = CalibrationRows(
        out_of_fold=estimate(own_risk, effects.inflation),
        as_new=_with_exact_ties(estimate(risk_as_new, effects.inflation_as_new), model, held),
        labels=held.labels,
        weight=data.distinct.weight[data.judged],
        cluster=held.cluster,
        columns=ColumnValues.of(data.encoder, held.rows.features),
    )
    explainer = Explainer.fit(mean.surrogate, spread.surrogate, held.rows.compact)
    return Fitted(model, calibration_rows, explainer, data.folds)


def _add_neighbors(
    recipe: Recipe,
    held: HeldOut,
    learners: dict[str, Learner],
    blend: Blend,
    effect: Floats,
    rng: np.random.Generator,
) -> tuple[Blend, dict[str, Floats]]:
    """Put the nearest rows among the `learners` and their outputs.

    Give the new blend, and their signals among all rows if those differ from a fold's.
    """
    denser: dict[str, Floats] = {}
    for count in recipe.n_neighbors if len(held.data.y) > 1 else ():
        # The search is approximate, so it is repeated for each count, as a new row would meet it.
        found = fit_neighbors(held.data, effect, count, rng, in_fold=recipe.refits)
        learners[NEIGHBORS], held.outputs[NEIGHBORS], denser = found
        blend = recipe.blend(held)
        if NEIGHBORS in blend.learners:
            break
    return blend, denser


def _with_exact_ties(as_new: Estimate, model: BatchModel, held: HeldOut) -> Estimate:
    """Give rows with common features the one estimate that a new such row gets.

    Their held-out risks differ by fold. A threshold among those would refuse all or none.
    """
    data = held.data
    point = refine(np.zeros(len(as_new), np.intp), held.rows.compact.T)
    # Rows of one cluster are copies or relatives, and a new row is neither, so they count once.
    cells = np.unique(point * len(data.y) + held.cluster)
    common = np.flatnonzero(np.bincount(cells // len(data.y))[point] >= COMMON_ROWS)
    if not common.size:
        return as_new
    exact = model.estimate(take_rows(data.table, data.distinct.source[data.judged[common]]))
    place = np.arange(len(as_new))
    place[common] = len(as_new) + np.arange(len(common))
    return Estimate.join([as_new, exact]).take(place)
