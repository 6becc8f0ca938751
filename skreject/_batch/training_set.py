"""The first two stages of a fit: the columns are read, and the folds are chosen."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Scale, Scaler, isolated
from skreject._batch.folds import splits as splitting
from skreject._batch.folds.copies import link_copies
from skreject._batch.folds.distinct import merge_rows
from skreject._batch.folds.order import probe_order
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.recipe import Recipe
from skreject._batch.tools.arrays import Indices, sample
from skreject._batch.tools.progress import Progress
from skreject._columns import take_rows
from skreject._data import Floats

# The risk is learned and calibrated on at most so many held-out rows.
MAX_JUDGED_ROWS = 20_000


def make_training_set(
    recipe: Recipe,
    X: Any,
    y: Floats,
    weight: Floats,
    groups: Indices | None,
    rng: np.random.Generator,
    progress: Progress,
) -> TrainingSet:
    """Read the columns, merge repeated rows, and choose the folds."""
    kept = np.flatnonzero(weight)
    table = X if len(kept) == len(y) else take_rows(X, kept)
    encoder, features = Encoder.fit(table, strict=recipe.strict)
    distinct = merge_rows(features, y[kept], weight[kept], None if groups is None else groups[kept])
    source, labels = distinct.source, y[kept[distinct.source]]
    scaler = Scaler.fit(encoder, features, source, distinct.weight)

    if not isinstance(recipe.cv, Integral):
        folds = splitting.given_folds(recipe.cv, X, y, groups, kept, distinct)
    elif groups is not None:
        folds = splitting.group_folds(groups[kept[source]], int(recipe.cv), rng)
    else:
        cluster = link_copies(scaler, features, y[kept], distinct)
        folds = splitting.shuffled_folds(cluster, int(recipe.cv), rng, len(kept))
    inlier_weight = distinct.weight * ~isolated(np.abs(labels - np.median(labels, axis=0)))
    data = TrainingSet(
        table,
        encoder,
        features,
        distinct,
        scaler,
        labels,
        Scale.of_labels(labels[inlier_weight > 0], inlier_weight[inlier_weight > 0]),
        inlier_weight,
        folds,
        source[:0],
        progress,
    )
    if folds.strategy == "shuffled" and (correlation := probe_order(data)):
        folds = splitting.block_folds(folds.cluster, source, int(recipe.cv), correlation)
    folds = folds._replace(splits=folds.splits[: recipe.most_folds])
    judged = sample(rng, np.flatnonzero(folds.fold >= 0), MAX_JUDGED_ROWS)
    return replace(data, folds=folds, judged=judged)
