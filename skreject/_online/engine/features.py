"""Turns categories and times into a fixed number of features."""

import numpy as np

from skreject._columns import DAY, YEAR
from skreject._online.engine.compiler import Cube, Integers, Vector, kernel
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import fill
from skreject._online.table import IS_CATEGORY, IS_NUMBER, IS_TIME, N_INDICATORS

# A column remembers this many categories. A new one replaces the one whose last label is oldest.
MAX_CATEGORIES = 512
# A category's mean label is that of about its latest rows, so that it follows a drift.
MEAN_HORIZON = 200
KEY, LAST_SEEN, COUNT, MEAN = range(4)


class FeatureMap(Struct):
    """A number stays as it is. A time gives its calendar, and a category a code and its mean label.

    The first categories get one indicator each. Later ones get patterns of signs on the same
    features, so that the number of features never changes.
    """

    work_kinds: Integers
    work_starts: Integers  # each column's first feature, and then the number of features
    work_tables: Integers  # each column's place in `categories`
    categories: Cube

    def __init__(self, kinds: list[int], widths: list[int]) -> None:
        self.work_kinds = np.array(kinds, np.int64)
        self.work_starts = np.cumsum([0, *widths], dtype=np.int64)
        wide = np.array(widths) > N_INDICATORS
        self.work_tables = np.cumsum(wide, dtype=np.int64) - 1
        self.categories = np.zeros((wide.sum(), MEAN + 1, MAX_CATEGORIES))
        self.categories[:, KEY] = np.nan


@kernel
def _find(keys: Vector, key: float) -> int:
    found = 0
    for i in range(len(keys)):
        found |= i + 1 if keys[i] == key else 0
    return found - 1 if found <= len(keys) else -1


@kernel
def encode(features: FeatureMap, raw: Vector, mean_label: float, x: Vector) -> int:
    """Fill in `x`. Return the first feature of a category that has had no label, or else -1."""
    starts, unknown = features.work_starts, -1
    for c in range(len(raw)):
        value, kind, at = raw[c], features.work_kinds[c], starts[c]
        if starts[c + 1] > at + 1:
            fill(x[at : starts[c + 1]], np.nan if np.isnan(value) else 0.0)
        if kind == IS_NUMBER or np.isnan(value):
            x[at] = value
        elif kind == IS_TIME:
            for i in range(3):
                angle = 2 * np.pi * (value / (DAY if i == 0 else 7 * DAY if i == 1 else YEAR) % 1)
                x[at + 2 * i], x[at + 2 * i + 1] = np.sin(angle), np.cos(angle)
            # 1970 began on a Thursday, so these are the weekends.
            x[at + 6] = 2 <= value / DAY % 7 < 4
        else:
            table = features.categories[features.work_tables[c]]
            i = _find(table[KEY], value)
            x[at + N_INDICATORS] = table[MEAN, i] if i >= 0 and table[COUNT, i] else mean_label
            if i < 0:
                unknown = at
            elif i < N_INDICATORS:
                x[at + i] = 1.0
            else:
                for bit in range(N_INDICATORS):
                    x[at + bit] = (int(value) >> bit & 1) - 0.5
    return unknown


@kernel
def learn_categories(
    features: FeatureMap, raw: Vector, label: float, mean_label: float, now: int, restart: int
) -> None:
    """Take note of a labelled row's categories. A restart forgets all mean labels."""
    for c in range(len(raw)):
        if features.work_kinds[c] == IS_CATEGORY:
            table = features.categories[features.work_tables[c]]
            if restart:
                fill(table[COUNT], 0.0)
            if np.isnan(raw[c]):
                continue
            i = _find(table[KEY], raw[c])
            if i < 0:
                i = 0
                for other in range(MAX_CATEGORIES):
                    i = other if table[LAST_SEEN, other] < table[LAST_SEEN, i] else i
                table[KEY, i], table[COUNT, i] = raw[c], 0.0
            # The mean of all labels counts as one more row.
            mean = table[MEAN, i] if table[COUNT, i] else mean_label
            table[COUNT, i] = min(table[COUNT, i] + 1, float(MEAN_HORIZON))
            table[MEAN, i] = mean + (label - mean) / (table[COUNT, i] + 1)
            table[LAST_SEEN, i] = now
