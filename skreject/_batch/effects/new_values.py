"""How much less sure a model is of a value that training lacked, in a column that repeats its own.

A learner can memorise product numbers or dates. Held-out rows then share them with the training
rows, and their errors say nothing of a new one. What does is the model's own roughness along the
column: how far its prediction at one value lies from the line between the adjacent values.
"""

import numpy as np

from skreject._batch.columns.scaling import Rows
from skreject._batch.effects.effects import Blended, Effects
from skreject._batch.effects.factors import Factor, KnownValues
from skreject._batch.held_out import HeldOut
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.tools.arrays import Indices, Mask, snap
from skreject._columns import CATEGORY, DAY, TIME, take_cells
from skreject._data import LARGEST_VALUE, Floats

# Where a larger share of held-out rows have a new value, their errors already show what it costs.
COMMON_SHARE = 0.5
PROBE_ROWS = 64
# Beside the held-out rows that did have a new value, the roughness counts as this many.
PRIOR_ROWS = 20
# A smaller addition to the variance, as a share of it, is not worth a lookup for every row.
SMALLEST_ADDITION = 0.25


def add_new_values(
    held: HeldOut, blended: Blended, effects: Effects, rng: np.random.Generator
) -> Effects:
    """Add a `Factor` without a shift for each column whose new values add to the variance."""
    data, encoder = held.data, held.data.encoder
    factors, prediction, inflation, inflation_as_new = effects
    errors, weight = held.errors(prediction), held.weight[:, None] / held.weight.mean()
    mean_loss = np.mean(weight * errors**2 / inflation, axis=0) + 1e-16
    probes = data.judged[rng.choice(len(errors), (2, PROBE_ROWS), p=weight[:, 0] / len(errors))]
    for c in np.unique(encoder.source[blended.relied]).tolist():
        column = data.features[data.distinct.source, encoder.first[c]]
        known = KnownValues.fit(int(encoder.first[c]), column)
        level = known.place(column) // 2
        # To a fold's models, a value is new if only that fold has it.
        new = _confined(level, data.folds.fold)[data.judged]
        if new.mean() > COMMON_SHARE:
            continue
        roughness = _roughness(data, blended, c, level, *probes) / mean_loss
        shown = np.sum(weight[new] * (errors[new] ** 2 / mean_loss - inflation[new]), axis=0)
        added = (shown + PRIOR_ROWS * roughness) / (weight[new].sum() + PRIOR_ROWS)
        # They may lower it only: most lie in a tail, whose larger errors the risk model knows.
        added = np.minimum(added, roughness)
        added = np.where(added >= SMALLEST_ADDITION, np.exp(snap(np.log(added), 12)), 0)
        if added.any():
            factors = [*factors, Factor.of_new_values(known, added)]
            inflation = inflation + added * new[:, None]
            alone = _confined(level, data.folds.cluster)[data.judged]
            inflation_as_new = inflation_as_new + added * alone[:, None]
    return Effects(factors, prediction, inflation, inflation_as_new)


def _roughness(
    data: TrainingSet, blended: Blended, c: int, level: Indices, rows: Indices, donors: Indices
) -> Floats:
    """The mean square of that distance from the line, for `rows` given the `donors`' values.

    Their own values would not do, since a model has partly memorised the rows themselves.
    """
    source, encoder = data.distinct.source, data.encoder
    example = source[np.unique(level, return_index=True)[1]]
    around, share = _adjacent(data.features[example, encoder.first[c]], encoder.columns[c].kind)
    if not (usable := np.isfinite(share[level[donors]])).any():
        return np.zeros(data.y.shape[1])
    centre = level[donors[usable]]
    rows, donors = np.tile(source[rows[usable]], 3), example[around[:, centre].ravel()]
    features = np.where(encoder.source == c, data.features[donors], data.features[rows])
    probes = Rows(data.scaler, features, lambda: take_cells(data.table, rows, c, donors))
    below, at, above = np.split(data.label_scale.standardize(blended.predict(probes)), 3)
    distance = at - below - share[centre, None] * (above - below)
    return np.mean(np.where(np.abs(distance) < LARGEST_VALUE, distance, 0) ** 2, axis=0)


def _adjacent(values: Floats, kind: str) -> tuple[Indices, Floats]:
    """The value before each, itself and the one after, and how far between those two it lies.

    That is NaN at an end of the range. Dates are a week apart, or a weekly cycle would look rough.
    """
    order = np.lexsort([values, values % (7 * DAY) * (kind == TIME)])
    around = np.empty((3, len(values)), np.intp)
    around[:, order] = np.roll(order, 1), order, np.roll(order, -1)
    if kind == CATEGORY:
        return around, np.full(len(values), 0.5)
    low, middle, high = values[around]
    return around, np.where((low < middle) & (middle < high), (middle - low) / (high - low), np.nan)


def _confined(level: Indices, group: Indices) -> Mask:
    """The rows whose level occurs in no other group."""
    some_group = np.empty(level.max() + 1, np.intp)
    some_group[level] = group
    return np.bincount(level, group != some_group[level])[level] == 0
