"""Turns categories and times into a fixed number of features."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._columns import calendar
from skreject._online.engine.compiled.compiler import Cube, Integers, Vector, kernel
from skreject._online.engine.compiled.structs import Struct
from skreject._online.engine.rows import PendingRows
from skreject._online.table import IS_CATEGORY, IS_NUMBER, IS_TIME, N_CALENDAR

if TYPE_CHECKING:
    from skreject._online.engine.guard.stage import Guard

# A category's mean label is that of about its latest rows, so that it follows a drift.
MEAN_HORIZON = 200.0
KEY, LAST_SEEN, COUNT, MEAN = range(4)
THURSDAY, SATURDAY = 3, 5

kernel(calendar)


class Encoder(Struct):
    """A number stays as it is. A time gives its calendar, and a category a code and its mean label.

    The first categories get one indicator each. Later ones get patterns of signs on the same
    features, so that the number of features never changes.
    """

    work_kinds: Integers
    work_starts: Integers  # each column's first feature, and then the number of features
    work_tables: Integers  # each column's place in `categories`
    categories: Cube

    def __init__(self, kinds: list[int], widths: list[int], n_categories: int) -> None:
        self.work_kinds = np.array(kinds, np.int64)
        self.work_starts = np.cumsum([0, *widths], dtype=np.int64)
        may_hold_categories = np.array(widths) > N_CALENDAR
        self.work_tables = np.cumsum(may_hold_categories, dtype=np.int64) - 1
        self.categories = np.zeros((may_hold_categories.sum(), MEAN + 1, n_categories))
        self.categories[:, KEY] = np.nan


@kernel
def _find(keys: Vector, key: float) -> int:
    """The place of `key`, or -1. A loop without an early exit is vectorised, and so faster."""
    found = 0
    for i in range(len(keys)):
        found |= i + 1 if keys[i] == key else 0
    return found - 1 if found <= len(keys) else -1


def encode(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Fill in the row's features. A category that has had no label counts as a rare feature."""
    encoder, row, raw, x = guard.encoder, rows.info[slot], rows.raw[slot], rows.x[slot]
    starts = encoder.work_starts
    row.rare_feature = -1
    for c in range(len(raw)):
        value, kind, at, last = raw[c], encoder.work_kinds[c], starts[c], starts[c + 1] - 1
        for j in range(at, last + 1):
            x[j] = np.nan if np.isnan(value) else 0.0
        if kind == IS_NUMBER or np.isnan(value):
            x[at] = value
        elif kind == IS_TIME:
            day, weekday, year = calendar(value)
            # Like the day and the year, the week is counted from the start of 1970.
            shares = day, (weekday - THURSDAY + day) / 7, year
            for i in range(3):
                angle = 2 * np.pi * shares[i]
                x[at + 2 * i], x[at + 2 * i + 1] = np.sin(angle), np.cos(angle)
            x[at + 6] = weekday >= SATURDAY
        else:
            table = encoder.categories[encoder.work_tables[c]]
            i = _find(table[KEY], value)
            x[last] = guard.columns[len(x)].average
            if i < 0:
                row.rare_feature = at
                continue
            if table[COUNT, i]:
                x[last] = table[MEAN, i]
            if at + i < last:
                x[at + i] = 1.0
            else:
                for bit in range(last - at):
                    x[at + bit] = (int(value) >> bit & 1) - 0.5


def learn_categories(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Take note of a labelled row's categories. A restart forgets all mean labels."""
    encoder, row, raw = guard.encoder, rows.info[slot], rows.raw[slot]
    for c in range(len(raw)):
        if encoder.work_kinds[c] != IS_CATEGORY:
            continue
        table = encoder.categories[encoder.work_tables[c]]
        if row.restart:
            for i in range(table.shape[1]):
                table[COUNT, i] = 0.0
        if row.label_outlier or np.isnan(raw[c]):
            continue
        i = _find(table[KEY], raw[c])
        if i < 0:
            # A new category replaces the one whose last label is oldest.
            i = 0
            for other in range(table.shape[1]):
                i = other if table[LAST_SEEN, other] < table[LAST_SEEN, i] else i
            table[KEY, i], table[COUNT, i] = raw[c], 0.0
        # The mean of all labels counts as one more row.
        mean = table[MEAN, i] if table[COUNT, i] else guard.columns[rows.x.shape[1]].average
        count = table[COUNT, i] = min(table[COUNT, i] + 1, MEAN_HORIZON)
        table[MEAN, i] = mean + (rows.clipped_y[slot, 0] - mean) / (count + 1)
        table[LAST_SEEN, i] = guard.state.n_labels
