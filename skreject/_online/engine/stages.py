"""The one path behind every stream call."""

from collections.abc import Iterator
from math import log
from typing import Any, Self

import numpy as np

from skreject._contract import DEFAULT_LOSS_RATIO
from skreject._data import Floats
from skreject._online.engine.compiler import Integers
from skreject._online.engine.decisions import Decider, run_decider
from skreject._online.engine.pending import BLOCK, PendingRows, admit, receive
from skreject._online.engine.prediction import OnlinePredictor
from skreject._online.limits import MAX_WAITING
from skreject._online.table import TableReader
from skreject._storage import stored
from skreject._targets import Targets, check_limit

# The level of the intervals that come with a decision.
LEVEL = 0.9

_NO_LABELS = np.empty((0, 1))
_NOTHING_SAID = (np.empty((0, 1)), np.empty(0), np.empty((0, 1)))

Said = tuple[Floats, Floats, Floats]


@stored("stream.stages")
class Stream:
    """The pending rows and the stages. It trusts its caller to have checked every shape."""

    def __init__(
        self,
        reader: TableReader,
        regressor: Any,
        rule: Any,
        n_outputs: int,
        delay: int,
        split: bool,
    ) -> None:
        self.reader, self.rule, self.n_outputs, self.n_rows = reader, rule, n_outputs, 0
        self.pool = OnlinePredictor(reader, regressor, n_outputs)
        sizes = len(reader.names), sum(reader.widths), n_outputs
        widths = (*sizes, regressor.n_memo, self.pool.errors.n_notes)
        self.rows = PendingRows(delay + BLOCK, widths, delay)
        self.series: Any = None
        self.decider = Decider(n_outputs, rule is not None)
        self.what_if: PendingRows | None = None
        self.aim(Targets(), 0.0, DEFAULT_LOSS_RATIO)
        # Each import compiles kernels, so only those that this stream needs are made.
        if split:
            from skreject._online.engine.splitting import SeriesSplit

            self.series = SeriesSplit(reader)
        if rule is not None:
            from skreject._online.engine.rule import run_rule

            self._run_rule = run_rule

    def aim(self, targets: Targets, smoothing: float, ratio: float) -> None:
        """Set the targets, the smoothing, and the limit without a target."""
        self.aims = targets, smoothing, ratio
        self.decider.aim(targets, smoothing)
        self.pool.errors.log_ratio = log(ratio)

    def advance(self, X: Floats, y: Floats | None) -> Said:
        """Decide on the next rows, and queue any labels."""
        n, m = len(X), self.n_outputs
        prediction, score, details = said = np.empty((n, m)), np.empty(n), np.empty((n, 3 * m + 3))
        # Blocks end at fixed rows, where the series are reviewed, however the calls are cut.
        room = BLOCK - self.n_rows % BLOCK
        if n <= room:
            self._advance(X, _NO_LABELS if y is None else y, said)
            return said
        for end in range(room, n + BLOCK, BLOCK):
            block = slice(max(end - BLOCK, 0), end)
            labels = _NO_LABELS if y is None else y[block]
            self._advance(X[block], labels, (prediction[block], score[block], details[block]))
        return said

    def advance_with(self, reader: TableReader, X: Floats, y: Floats | None) -> Said:
        """Note the kinds of columns that were empty, and advance: both happen, or neither."""
        self.reader = reader
        for predictor in (self.pool, *(self.series.predictors if self.series else ())):
            predictor.guard.features.work_kinds[:] = reader.codes
        return self.advance(X, y)

    def advance_unseen(self, reader: TableReader, X: Floats) -> None:
        """Decide on rows whose answers nobody gets, so that they do not count toward the rate."""
        debt = self.decider.controller.debt
        self.advance_with(reader, X, None)
        self.decider.controller.debt = debt

    def learn(self, row_id: Integers, y: Floats) -> None:
        """Take labels for waiting rows, or raise with nothing changed."""
        rows = self.rows
        rows.check_ids(row_id)
        if len(row_id) <= BLOCK:
            receive(rows.address, row_id, y)
            return self._run(rows, 0.0, _NOTHING_SAID)
        for start in range(0, len(row_id), BLOCK):
            self.learn(row_id[start : start + BLOCK], y[start : start + BLOCK])

    def assess(self, X: Floats, level: float) -> Said:
        """Judge each row as if it came next."""
        n, m = len(X), self.n_outputs
        prediction, score, details = said = np.empty((n, m)), np.empty(n), np.zeros((n, 3 * m + 3))
        for block, rows in self._what_if_blocks(X):
            self._run(rows, level, (prediction[block], score[block], details[block]))
        return said

    def explain(self, X: Floats) -> Floats:
        """What each feature adds to the log of each row's expected loss."""
        added = np.empty((len(X), self.rows.x.shape[1]))
        for block, rows in self._what_if_blocks(X):
            self.pool.run(rows)
            added[block] = self.pool.errors.contributions(rows, rows.events)
            if self.series is not None:
                self.series.explain(rows, added[block])
        return added

    def is_outside(self, x: Floats) -> bool:
        """Whether this one row has a feature far outside its range."""
        return self.pool.guard.is_outside(x)

    def take_over(self, other: Self) -> None:
        """Continue a stream in which no label has been seen, whatever its number of outputs."""
        rows = other.rows
        self.n_rows = self.rows.n_rows = self.rows.oldest = rows.oldest
        if rows.n_rows:
            self.advance(rows.raw[np.arange(rows.oldest, rows.n_rows) % len(rows.raw)], None)

    def _what_if_blocks(self, X: Floats) -> Iterator[tuple[slice, PendingRows]]:
        if self.what_if is None:
            self.what_if = PendingRows(BLOCK, self.rows.widths, 0, live=False)
        for start in range(0, len(X), BLOCK):
            block = slice(start, start + BLOCK)
            admit(self.what_if.address, X[block], _NO_LABELS)
            if self.series is not None:
                self.series.assign(self.what_if, X[block], self)
            yield block, self.what_if

    def _advance(self, X: Floats, y: Floats, said: Said) -> None:
        series = self.series
        if series is not None and self.n_rows % BLOCK == 0:
            series.review(self)
        while not admit(self.rows.address, X, y):
            size = min(2 * len(self.rows.info), MAX_WAITING + BLOCK)
            ids = np.arange(self.rows.oldest, self.n_rows)
            self.rows = self.rows.resized(size, ids)
            if series is not None and series.rows is not None:
                series.rows = series.rows.resized(size, ids)
        self.n_rows += len(X)
        if series is not None and series.column >= 0:
            series.assign(self.rows, X, self)
        self._run(self.rows, LEVEL, said)

    def _run(self, rows: PendingRows, level: float, said: Said) -> None:
        self.pool.run(rows)
        if self.series is not None:
            self.series.run(rows)
        if self.rule is not None:
            self._run_rule(self.rule, rows)
        run_decider(self.decider.address, rows.address, level, said[0], said[1], said[2])

    def to_state(self) -> dict[str, Any]:
        """Everything but scratch space."""
        return {
            "reader": self.reader,
            "rule": self.rule,
            "aims": self.aims,
            "rows": self.rows.to_state(),
            "pool": self.pool.to_state(),
            "series": self.series and self.series.to_state(),
            "decider": self.decider.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`: make a new stream of the same sizes, and load each part into it."""
        rows, pool = state["rows"], state["pool"]
        (size, m), delay = np.shape(rows["y"]), rows["delay"]
        if not (0 <= delay < MAX_WAITING and BLOCK <= size <= MAX_WAITING + BLOCK and m):
            raise ValueError(f"It has {size} pending rows of {m} outputs, and a delay of {delay}.")
        self = cls(
            state["reader"], pool["regressor"], state["rule"], m, delay, bool(state["series"])
        )
        for name in ("max_rmse", "tolerance", "relative_tolerance"):
            check_limit(name, getattr(state["aims"][0], name), m)
        self.aim(*state["aims"])
        self.rows = PendingRows(size, self.rows.widths, delay)
        self.rows.load(rows, "rows")
        self.n_rows = self.rows.n_rows
        self.pool.load(pool)
        self.decider.load(state["decider"], "decider")
        if self.series is not None:
            self.series.load(state["series"], self)
        return self
