"""The stages of a batch fit, in order: the same for our learners and for a user's model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skreject._batch import folds as splitting
from skreject._batch.copies import link_copies
from skreject._batch.encoding import Encoder
from skreject._batch.folds import Folds
from skreject._batch.held_out import Fitted, HeldOutStages
from skreject._batch.learners.learner import Learner, Outputs, TrainingSet
from skreject._batch.progress import Progress
from skreject._batch.recipe import Recipe
from skreject._batch.rows import Indices, merge_rows, sample
from skreject._batch.scaling import Scale, Scaler, isolated
from skreject._columns import take_rows
from skreject._data import Floats

# The risk is learned and calibrated on at most so many held-out rows. They are taken in short
# runs, so that the errors of consecutive rows can still be compared.
MAX_JUDGED_ROWS = 20_000
RUN_LENGTH = 8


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
        stages, learners = _fit_on_honest_folds(recipe, data, rng)
        with np.errstate(all="ignore"):
            return stages.fit(encoder, learners, rng)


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
) -> tuple[HeldOutStages, dict[str, Learner]]:
    """Fit the learners, and again in blocks if their errors show that the order matters."""
    learners, outputs = _fit_learners(recipe, data, rng)
    stages, folds, position = HeldOutStages(recipe, data, outputs), data.folds, data.distinct.source
    if folds.strategy == "shuffled":
        errors, unit = stages.errors(stages.first), folds.unit[data.judged]
        if found := splitting.order_correlation(errors, stages.labels, position[data.judged], unit):
            blocks = splitting.block_folds(folds.unit, position, int(recipe.cv), found)
            data = _with_folds(recipe, data, blocks, rng)
            data.progress.bar.total += len(learners)
            learners, outputs = _fit_learners(recipe, data, rng)
            stages = HeldOutStages(recipe, data, outputs)
    elif not recipe.wraps and any(len(a) + len(b) < len(data.y) for a, b in folds.splits):
        # Folds such as TimeSeriesSplit's give honest errors, but models that miss the latest rows.
        data.progress.bar.total += len(learners)
        learners = _fit_learners(recipe, replace(data, folds=folds.completed()), rng)[0]
    return stages, learners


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
