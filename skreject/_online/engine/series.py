"""Finds a column that tells interleaved series apart, and weighs their own models against the pool.

Such a column is one for which the last label with the same value is a much better guess than the
last label of all. Each of its values then gets a model of its own, beside the one for the whole
stream, and a row is answered by whichever has lately done better on its series.
"""

from typing import Annotated, Any

import numpy as np

from skreject._online.engine.compiler import Cube, Integers, Vector, entry, record, records
from skreject._online.engine.pending import COLD, HIGHEST, SOUND, PendingRows
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import copy_values, mean_square
from skreject._online.table import IS_NUMBER, IS_TIME

# Only this many columns are tried, categories first. Each remembers the last label of this many
# values, in a hash table of prime size.
MAX_CANDIDATES = 16
MAX_SERIES = 509
# The ratio of the two guesses' errors that marks a category, and the one for whole numbers, which
# are more often amounts than names. Both must hold over at least this many rows.
CATEGORY_RATIO = 0.7
NUMBER_RATIO = 0.3
EVIDENCE = 50
# A series' two models are compared over about this many of its labels.
HORIZON = 40

CANDIDATE = record("count dropped", "log_ratio known previous")


class SeriesFinder(Struct):
    """The evidence for each candidate column, and each series' record against the pool."""

    last_label: float
    work_columns: Integers
    candidates: Annotated[Any, records(CANDIDATE)]
    last: Cube  # per candidate: each value, and its last label
    advantage: Vector  # of each series' own model: between -1 and 1
    n_compared: int
    work_done: Integers

    def __init__(self, kinds: list[int], widths: list[int]) -> None:
        order = np.argsort(np.array(widths) == 1, kind="stable")
        self.work_columns = np.array([c for c in order if kinds[c] != IS_TIME], np.int64)[
            :MAX_CANDIDATES
        ].copy()
        self.candidates = np.zeros(len(self.work_columns), CANDIDATE)
        self.last = np.full((len(self.work_columns), 2, MAX_SERIES), np.nan)
        self.advantage, self.work_done = np.zeros(MAX_SERIES), np.zeros(MAX_SERIES, np.int64)

    def choose_column(self, kinds: Integers, present: int, n_series: int) -> int:
        """The column to split the stream by from now on, or -1."""
        candidates, columns = self.candidates, self.work_columns
        if not candidates["count"].any():
            return present
        if self.n_compared > 10 * HORIZON * n_series > 0 and self.advantage.max() <= 0:
            candidates["dropped"][columns == present] = 1
        numbers = kinds[columns] == IS_NUMBER
        margin = candidates["log_ratio"] - np.log(np.where(numbers, NUMBER_RATIO, CATEGORY_RATIO))
        # An amount keeps taking new values.
        margin[(candidates["count"] < EVIDENCE) | (numbers & (candidates["known"] < 0.8))] = 0
        # Another column has to be twice as good as the present one.
        margin[columns == present] = np.minimum(margin[columns == present], 0) - np.log(2)
        margin[candidates["dropped"] > 0] = 0
        return int(columns[margin.argmin()]) if margin.min() < 0 else -1


@entry
def weigh_candidates(finder: SeriesFinder, rows: PendingRows) -> None:
    """Take the table's new labels as evidence."""
    for i in range(rows.work_count):
        slot = ~rows.work_events[i]
        if slot < 0:
            continue
        label = rows.y[slot, 0]
        for c in range(len(finder.candidates)):
            candidate, value = finder.candidates[c], rows.raw[slot, finder.work_columns[c]]
            if abs(value) < 2.0**53 and value == int(value):
                last, at = finder.last[c], int(value) % MAX_SERIES
                known = last[0, at] == value
                candidate.known += (known - candidate.known) / EVIDENCE
                own, other = abs(label - last[1, at]), abs(label - finder.last_label)
                if known and value != candidate.previous and own + other > 0:
                    candidate.count += 1
                    ratio = np.log((own + 0.01 * other) / (other + 0.01 * own))
                    rate = 1 / min(candidate.count, 10 * EVIDENCE)
                    candidate.log_ratio += rate * (ratio - candidate.log_ratio)
                last[0, at], last[1, at], candidate.previous = value, label, value
        finder.last_label = label


@entry
def next_series(finder: SeriesFinder, rows: PendingRows, own: PendingRows, start: int) -> int:
    """List in `own` the events of the next series from event `start` on, and copy their rows.

    Return the place of its first event, or -1 if all series have had their turn.
    """
    events, series, first = rows.work_events, -1, -1
    own.work_count = 0
    for i in range(rows.work_count if start == 0 else 0):
        finder.work_done[max(rows.info[max(events[i], ~events[i])].series, 0)] = 0
    for i in range(start, rows.work_count):
        slot = max(events[i], ~events[i])
        row = rows.info[slot]
        if first < 0 <= row.series and not finder.work_done[row.series]:
            series, first, finder.work_done[row.series] = row.series, i, 1
        if row.series == series >= 0:
            copy_values(rows.raw[slot], own.raw[slot])
            copy_values(rows.y[slot], own.y[slot])
            own.work_events[own.work_count] = events[i]
            own.work_count += 1
    return first


@entry
def take_better(finder: SeriesFinder, rows: PendingRows, own: PendingRows) -> None:
    """Replace the pool's answers by the series' own, where those have been better."""
    for i in range(rows.work_count):
        event = rows.work_events[i]
        slot = max(event, ~event)
        row, other = rows.info[slot], own.info[slot]
        if row.series < 0 or other.fault == COLD:
            continue
        if event < 0:
            pooled = mean_square(rows.y[slot], rows.prediction[slot])
            alone = mean_square(rows.y[slot], own.prediction[slot])
            gain = (pooled - alone) / (pooled + alone + 1e-300)
            finder.advantage[row.series] += (gain - finder.advantage[row.series]) / HORIZON
            finder.n_compared += 1
        elif finder.advantage[row.series] > 0 and other.fault == SOUND and other.usable:
            row.risk, row.strangeness = other.risk, other.strangeness
            row.reason, row.column = other.reason, other.column
            for k in range(HIGHEST + 1):
                copy_values(own.answer[slot, k], rows.answer[slot, k])
