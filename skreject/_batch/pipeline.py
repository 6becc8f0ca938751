"""The stages of a batch fit, in order: the same for our learners and for a user's model."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skreject._batch import folds as splitting
from skreject._batch.copies import link_copies
from skreject._batch.encoding import Encoder
from skreject._batch.held_out import Fitted, HeldOutStages
from skreject._batch.learners.learner import Learner, Outputs, TrainingSet
from skreject._batch.order import probe_order
from skreject._batch.progress import Progress
from skreject._batch.recipe import Recipe
from skreject._batch.rows import Indices, merge_rows, sample
from skreject._batch.scaling import Scale, Scaler, isolated
from skreject._batch.threads import one_blas_thread
from skreject._columns import take_rows
from skreject._data import Floats

# The risk is learned and calibrated on at most so many held-out rows.
MAX_JUDGED_ROWS = 20_000


def fit_pipeline(
    recipe: Recipe,
    X: Any,
    y: Floats,
    weight: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
) -> Fitted:
    """Fit on a checked table. `y` has two axes."""
    # A user's model keeps the threads that it would have had.
    threads = nullcontext() if recipe.wraps else one_blas_thread()
    with threads, Progress(len(recipe.learners) + 3, shown=recipe.verbose) as progress:
        with progress.stage("columns"):
            encoder, data = make_training_set(recipe, X, y, weight, groups, rng, progress)
        learners, outputs = _fit_learners(recipe, data, rng)
        refitted: dict[str, Outputs] = {}
        if not recipe.wraps and any(len(a) + len(b) < len(data.y) for a, b in data.folds.splits):
            # Folds such as TimeSeriesSplit's give honest errors, but models that miss many rows.
            progress.bar.total += len(learners)
            fuller = replace(data, folds=data.folds.completed())
            learners, refitted = _fit_learners(recipe, fuller, rng)
        with np.errstate(all="ignore"), one_blas_thread():
            return HeldOutStages(recipe, data, outputs).fit(encoder, learners, refitted, rng)


def make_training_set(
    recipe: Recipe,
    X: Any,
    y: Floats,
    weight: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Encoder, TrainingSet]:
    """Read the columns, merge repeated rows, and choose the folds."""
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
        unit = link_copies(scaler, features, y[kept], distinct)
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
    if folds.strategy == "shuffled" and (correlation := probe_order(data)):
        folds = splitting.block_folds(folds.unit, source, int(recipe.cv), correlation)
    folds = folds._replace(splits=folds.splits[: recipe.most_folds])
    judged = sample(rng, np.flatnonzero(folds.fold >= 0), MAX_JUDGED_ROWS)
    return encoder, replace(data, folds=folds, judged=judged)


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
