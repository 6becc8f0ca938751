"""The stages of a batch fit, in order. They are the same for our learners and for a user's model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skreject._batch import folds as splitting
from skreject._batch.blending import Blend, averaged_away, held_out
from skreject._batch.calibration import CalibrationRows
from skreject._batch.copies import link_copies
from skreject._batch.domain import DISTANCES, TrainingDomain
from skreject._batch.encoding import Encoder
from skreject._batch.explanation import Explainer
from skreject._batch.folds import Folds
from skreject._batch.grouping import ColumnValues
from skreject._batch.learners.learner import Fit, Learner, Outputs, TrainingSet
from skreject._batch.model import BatchModel, read_gate
from skreject._batch.neighbors import fit_neighbors
from skreject._batch.progress import Progress
from skreject._batch.risk import RiskModel, inverse_variance
from skreject._batch.rows import Indices, merge_rows, sample
from skreject._batch.scaling import Scale, Scaler, isolated
from skreject._batch.signals import SignalScale, collect
from skreject._batch.surrogate import imitate
from skreject._columns import take_rows
from skreject._data import LARGEST_VALUE, Floats

# The risk is learned and calibrated on at most so many held-out rows. They are taken in short
# runs, so that the errors of consecutive rows can still be compared.
MAX_JUDGED_ROWS = 20_000
RUN_LENGTH = 8
# The log of a squared normal error has this variance.
LOG_ERROR_VARIANCE = 2.0


class Recipe(NamedTuple):
    """What differs between the batch estimators."""

    learners: dict[str, Fit]  # the first runs in this thread, and any others beside it
    cv: Any  # a number of folds, or the user's splitter
    n_neighbors: int
    refuse_outside: bool
    wraps: bool = False  # the prediction is the one learner's own, and it reads the table itself
    gate: bool = False  # the network's gate stands in for the risk model
    most_folds: int | None = None
    verbose: bool = False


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
            encoder, data = make_training_set(recipe, X, y, weight, groups, rng, progress)
        data, learners, outputs = _fit_on_honest_folds(recipe, data, rng)
        with np.errstate(all="ignore"):
            return _learn_from_held_out(recipe, encoder, data, learners, outputs, rng)


def make_training_set(
    recipe: Recipe,
    X: Any,
    y: Floats,
    weight: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Encoder, TrainingSet]:
    """Read the columns, merge repeated rows, and choose the first folds."""
    kept = np.flatnonzero(weight)
    table = X if len(kept) == len(y) else take_rows(X, kept)
    encoder, features = Encoder.fit(table, strict=not recipe.wraps)
    distinct = merge_rows(features, y[kept], weight[kept], None if groups is None else groups[kept])
    source, labels = distinct.source, y[kept[distinct.source]]
    scaler = Scaler.fit(encoder, features, source, distinct.weight)

    if not isinstance(recipe.cv, Integral):
        folds = splitting.given_folds(recipe.cv, X, y, groups, kept, distinct)
    elif groups is not None:
        folds = splitting.group_folds(groups[kept[source]], int(recipe.cv), rng)
    else:
        unit = link_copies(scaler, features, source, distinct.site)
        folds = splitting.shuffled_folds(unit, int(recipe.cv), rng, len(kept))
    usual = distinct.weight * ~isolated(np.abs(labels - np.median(labels, axis=0)))
    data = TrainingSet(
        table,
        features,
        distinct,
        scaler,
        labels,
        Scale.of_labels(labels[usual > 0], usual[usual > 0]),
        usual,
        folds,
        source[:0],
        progress,
    )
    return encoder, _with_folds(recipe, data, folds, rng)


def _with_folds(
    recipe: Recipe, data: TrainingSet, folds: Folds, rng: np.random.Generator
) -> TrainingSet:
    folds = folds._replace(splits=folds.splits[: recipe.most_folds])
    judged = np.flatnonzero(folds.fold >= 0)
    if len(judged) > MAX_JUDGED_ROWS:
        run = np.argsort(np.argsort(data.distinct.source[judged])) // RUN_LENGTH
        chosen = sample(rng, np.arange(run.max() + 1), MAX_JUDGED_ROWS // RUN_LENGTH)
        judged = judged[np.isin(run, chosen)]
    return replace(data, folds=folds, judged=judged)


def _fit_on_honest_folds(
    recipe: Recipe, data: TrainingSet, rng: np.random.Generator
) -> tuple[TrainingSet, dict[str, Learner], dict[str, Outputs]]:
    """Fit the learners, and again in blocks if their errors show that the order matters."""
    learners, outputs = _fit_learners(recipe, data, rng)
    folds, judged = data.folds, data.judged
    if folds.strategy == "shuffled":
        position, labels = data.distinct.source, data.labels[judged]
        prediction = _first_blend(recipe, data, outputs)
        errors = np.nan_to_num(labels - prediction) / data.label_scale.spread
        correlation = splitting.order_correlation(
            errors, labels, position[judged], folds.unit[judged]
        )
        if correlation:
            blocks = splitting.block_folds(folds.unit, position, int(recipe.cv), correlation)
            data = _with_folds(recipe, data, blocks, rng)
            data.progress.bar.total += len(learners)
            learners, outputs = _fit_learners(recipe, data, rng)
    elif not recipe.wraps and any(len(a) + len(b) < len(data.y) for a, b in folds.splits):
        # Folds such as TimeSeriesSplit's give honest errors, but models that miss the latest rows.
        data.progress.bar.total += len(learners)
        learners = _fit_learners(recipe, replace(data, folds=folds.completed()), rng)[0]
    return data, learners, outputs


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
    return tuple(dict(zip(recipe.learners, part, strict=True)) for part in (learners, outputs))


def _fit_blend(
    recipe: Recipe, data: TrainingSet, outputs: dict[str, Outputs], weight: Floats
) -> Blend:
    if recipe.wraps or recipe.gate:
        return Blend.fixed(np.eye(len(outputs))[0], data.y.shape[1])
    judged, predictions = data.judged, [said.prediction for said in outputs.values()]
    weight = (data.weight[judged, None] + 1e-300) * weight * np.ones(data.y.shape[1])
    labels = data.label_scale.restore(data.y[judged])
    return Blend.fit(predictions, data.folds.fold[judged], labels, weight, data.label_scale)


def _combine(blend: Blend, outputs: dict[str, Outputs]) -> Floats:
    """The blend of each fold's models, as (folds, rows, outputs)."""
    predictions = [said.prediction for said in outputs.values()]
    return blend.combine(predictions) + np.zeros(predictions[0].shape)


def _first_blend(recipe: Recipe, data: TrainingSet, outputs: dict[str, Outputs]) -> Floats:
    """The held-out prediction of a blend in which every row counts alike."""
    blend = _fit_blend(recipe, data, outputs, np.ones(1))
    return held_out(_combine(blend, outputs), data.folds.fold[data.judged])


def _learn_from_held_out(
    recipe: Recipe,
    encoder: Encoder,
    data: TrainingSet,
    learners: dict[str, Learner],
    outputs: dict[str, Outputs],
    rng: np.random.Generator,
) -> Fitted:
    judged, scale = data.judged, data.label_scale
    fold, labels, weight = data.folds.fold[judged], data.labels[judged], data.weight[judged] + 1e-12
    # A user's model may fail on some rows. Those are invalid, and teach nothing.
    valid = np.ones(len(judged), bool)
    for name, said in outputs.items():
        for values in (said.prediction, *said.signals.values()):
            valid &= (np.abs(values) <= LARGEST_VALUE).all(axis=(0, 2))
        outputs[name] = Outputs(
            np.where(valid[:, None], said.prediction, scale.centre),
            {key: np.where(valid[:, None], size, 0) for key, size in said.signals.items()},
        )
    weight = np.where(valid, weight, 1e-12)

    def errors_of(prediction: Floats) -> Floats:
        return (labels - prediction) / scale.spread * (data.weight[judged] > 0)[:, None]

    with data.progress.stage("neighbours"):
        first = _first_blend(recipe, data, outputs)
        noise = np.average(errors_of(first) ** 2, axis=0, weights=weight)
        mean = imitate(data, scale.standardize(first), noise, rng)
        if recipe.n_neighbors and not recipe.gate and len(data.y) > 1:
            # What the surrogate could not follow may lie in any feature.
            relevance = mean.effect + (not mean.effect.any())
            learners["neighbors"], outputs["neighbors"] = fit_neighbors(
                data, relevance, recipe.n_neighbors, rng
            )

    with data.progress.stage("risk"):
        signals = collect(outputs, first[None])
        signal_scale = SignalScale.fit(signals, fold, labels.shape[1])
        # The rows that will be answered matter most, and noisy ones would blur the weights.
        trust = inverse_variance(
            signal_scale.of_held_out(signals, fold),
            scale.standardize(first),
            errors_of(first),
            weight,
        )
        blend = _fit_blend(recipe, data, outputs, trust)
        each = _combine(blend, outputs)
        prediction, signals = held_out(each, fold), collect(outputs, each)
        signal_scale = SignalScale.fit(signals, fold, labels.shape[1])
        rows, standard = data.rows(judged), scale.standardize(prediction)

        risk, factor, gates = None, np.ones(labels.shape[1]), [None, None]
        if recipe.gate:
            alone = {name: held_out(size, fold)[None] for name, size in signals.items()}
            honest, gates[0] = usual, gates[1] = read_gate(alone, scale)
        else:
            risk, honest = RiskModel.fit(
                rows.compact,
                data.scaler.categorical,
                signal_scale.of_held_out(signals, fold),
                standard,
                errors_of(prediction),
                weight,
                data.folds.unit[judged],
                rng,
            )
            usual = risk.log_variance(rows.compact, signal_scale.as_if_new(signals, fold), standard)
            gone = averaged_away(scale.standardize(each), fold) * np.exp(-honest)
            factor = np.maximum(1 - np.average(gone, axis=0, weights=weight), 0.25)

        spread = imitate(data, usual, np.full(labels.shape[1], LOG_ERROR_VARIANCE), rng)
        distances = {n: held_out(signals[n], fold)[:, 0] for n in DISTANCES if n in signals}
        relied = (mean.effect > 0) | (spread.effect > 0)
        domain, outside = TrainingDomain.fit(data, encoder, mean.effect, relied, distances)
        if recipe.gate or not recipe.refuse_outside:
            domain, outside = domain.without_limits(), outside._replace(size=0 * outside.size)
        variance = np.average(np.exp(honest), axis=0, weights=weight) * factor
        model = BatchModel(
            encoder,
            data.scaler,
            scale,
            learners,
            blend,
            signal_scale,
            risk,
            factor,
            float(np.mean(variance * scale.spread**2)),
            domain,
            recipe.gate or not recipe.refuse_outside or bool(encoder.is_empty(data.features).any()),
            recipe.wraps,
        )

    # New rows get the mean of the folds' models, whose errors are smaller than one model's.
    shown = np.where(valid[:, None], labels - np.sqrt(factor) * (labels - prediction), np.nan)
    estimates = [
        model.conclude(rows.features, shown, np.exp(logs) * factor, gate, outside, distances)
        for logs, gate in zip((honest, usual), gates, strict=True)
    ]
    calibration_rows = CalibrationRows(
        *estimates,
        labels,
        data.distinct.weight[judged],
        data.folds.unit[judged],
        ColumnValues.of(encoder, rows.features),
    )
    explainer = Explainer.fit(mean.surrogate, spread.surrogate, rows.compact)
    return Fitted(model, calibration_rows, explainer, data.folds)
