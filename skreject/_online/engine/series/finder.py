"""Finds a column that tells interleaved series apart.

Such a column is one for which the last label with the same value is a much better guess than the
last label of all.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from skreject._online.engine.compiled.compiler import Cube, Integers
from skreject._online.engine.compiled.structs import Record, array_of
from skreject._online.engine.pipeline import Stage, Steps
from skreject._online.engine.rows import PendingRows
from skreject._online.engine.sizes import Sizes
from skreject._online.table import IS_NUMBER, IS_TIME

# The ratio of the two guesses' errors that marks a category, and the one for whole numbers, which
# are more often amounts than names. Both must hold over at least this many rows.
CATEGORY_RATIO = 0.7
NUMBER_RATIO = 0.3
EVIDENCE = 50


class FinderState(Record):
    """The last label of all."""

    last_label: float


class Candidate(Record):
    """The evidence for one column."""

    count: int
    dropped: int  # whether splitting by it has been tried in vain
    log_ratio: float  # the mean one, of the two guesses' errors
    known: float  # the recent share of rows whose value had come before
    previous: float  # the last row's value


def _weigh_candidates(finder: "SeriesFinder", rows: PendingRows, slot: int) -> None:
    label, last = rows.y[slot, 0], finder.last
    for c in range(len(finder.candidates)):
        candidate, value = finder.candidates[c], rows.raw[slot, finder.columns[c]]
        if abs(value) < 2.0**53 and value == int(value):
            at = int(value) % last.shape[2]
            known = last[c, 0, at] == value
            candidate.known += (known - candidate.known) / EVIDENCE
            own, other = abs(label - last[c, 1, at]), abs(label - finder.state.last_label)
            if known and value != candidate.previous and own + other > 0:
                candidate.count += 1
                ratio = np.log((own + 0.01 * other) / (other + 0.01 * own))
                rate = 1 / min(candidate.count, 10 * EVIDENCE)
                candidate.log_ratio += rate * (ratio - candidate.log_ratio)
            last[c, 0, at], last[c, 1, at], candidate.previous = value, label, value
    finder.state.last_label = label


class SeriesFinder(Stage):
    """The evidence for each candidate column."""

    state: FinderState
    columns: Integers
    candidates: Annotated[Any, array_of(Candidate)]
    last: Cube  # per candidate, a hash table of values and their last labels

    on_label: ClassVar[Steps] = (_weigh_candidates,)

    def __init__(self, columns: list[int], n_columns: int, n_series: int) -> None:
        self.state, self.columns = FinderState.zero(), np.array(columns, np.int64)
        self.candidates = Candidate.zeros(len(columns))
        self.last = np.full((len(columns), 2, n_series), np.nan)
        self.n_columns = n_columns

    @staticmethod
    def choose_candidates(kinds: list[int], widths: list[int], sizes: Sizes) -> list[int]:
        """The columns to try, categories first."""
        order = np.argsort(np.array(widths) == 1, kind="stable").tolist()
        return [c for c in order if kinds[c] != IS_TIME][: sizes["series_columns"]]

    def choose_column(self, kinds: list[int], present: int) -> int:
        """The column to split the stream by from now on, or -1."""
        candidates, columns = self.candidates, self.columns
        if not candidates["count"].any():
            return present
        numbers = np.array(kinds)[columns] == IS_NUMBER
        margin = candidates["log_ratio"] - np.log(np.where(numbers, NUMBER_RATIO, CATEGORY_RATIO))
        # An amount keeps taking new values.
        margin[(candidates["count"] < EVIDENCE) | (numbers & (candidates["known"] < 0.8))] = 0
        # Another column has to be twice as good as the present one.
        margin[columns == present] = np.minimum(margin[columns == present], 0) - np.log(2)
        margin[candidates["dropped"] > 0] = 0
        return int(columns[margin.argmin()]) if margin.min() < 0 else -1

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        return {"columns": (self.columns, 0, self.n_columns - 1)}
