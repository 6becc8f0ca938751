"""The one path behind every stream call."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from skreject._contract import DEFAULT_LOSS_RATIO, OUTSIDE
from skreject._data import Floats
from skreject._explain import swap_effects
from skreject._online.engine import storing
from skreject._online.engine.compiled.compiler import Integers, compiled
from skreject._online.engine.decider.decider import Decider
from skreject._online.engine.guard.stage import has_outlier
from skreject._online.engine.history import History
from skreject._online.engine.pipeline import DECIDER, DONE, FINDER, N_STAGES, NO_ROOM, NO_ROWS
from skreject._online.engine.predictor import Predictor
from skreject._online.engine.regressors.stack.regressor import StackedRegressor
from skreject._online.engine.risk.model import SURPRISE
from skreject._online.engine.rows import BLOCK, PendingRows
from skreject._online.engine.rules.python_rule import compile_rule, run_rule
from skreject._online.engine.series.finder import SeriesFinder
from skreject._online.engine.series.split import SeriesSplit
from skreject._online.engine.sizes import Sizes
from skreject._online.limits import MAX_WAITING
from skreject._online.table import TableReader
from skreject._storage import stored
from skreject._targets import Targets

# The level of the intervals that come with a decision.
LEVEL = 0.9

# The predictions, the scores and the details of some rows.
Said = tuple[Floats, Floats, Floats]


@stored("stream.stages")
class Stream:
    """The pending rows and the stages. It relies on its caller to have checked every shape."""

    def __init__(
        self,
        reader: TableReader,
        regressor: Any,
        rule: Any,
        n_outputs: int,
        delay: int,
        sizes: Sizes,
        candidates: list[int] | None = None,
    ) -> None:
        """`candidates` are the columns that may tell series apart, if not those of a new stream."""
        self.reader, self.rule, self.n_outputs, self.sizes = reader, rule, n_outputs, sizes
        n_columns, d = len(reader.names), sum(reader.widths)
        if candidates is None:
            candidates = []
            if isinstance(regressor, StackedRegressor):
                candidates = SeriesFinder.choose_candidates(reader.codes, reader.widths, sizes)
        self.finder = SeriesFinder(candidates, n_columns, sizes["series"])
        self.history = History(sizes["history"], n_columns, n_outputs)
        self.decider = Decider(n_outputs, rule is not None, sizes)
        self.pool = Predictor(self, regressor)
        self.series = SeriesSplit(sizes["series"])
        # Unless the stream is split, one compiled call then takes a block through all stages.
        self.is_compiled = self.pool.is_compiled and rule is None

        shape = n_columns, d, n_outputs, len(self.pool.errors.groups)
        self.rows = PendingRows(delay + BLOCK, shape, regressor.kept, delay, True)
        self.rows.work.level, self.n_rows = LEVEL, 0
        self.what_if: PendingRows | None = None
        self.aims = Targets(), 0.0, DEFAULT_LOSS_RATIO
        self.aim(*self.aims)

        # All that this stream can need is compiled now, so that no live loop waits for it later.
        self.pool.pipeline.bind(self.rows)
        compiled(has_outlier)
        if rule is not None:
            compile_rule()

    def aim(self, targets: Targets, smoothing: float, ratio: float) -> None:
        """Set the targets, the smoothing, and the limit without a target."""
        self.decider.aim(self.aims[0], targets, smoothing, ratio)
        self.aims = targets, smoothing, ratio

    def advance(self, X: Floats, y: Floats | None) -> Said:
        """Decide on the next rows, and queue any labels."""
        n, in_block = len(X), self.n_rows % BLOCK
        if in_block + n > BLOCK:
            return _join([self.advance(*block) for block in self.blocks(X, y)])
        self.admit(X, y, N_STAGES)
        return _said(self.rows, n)

    def blocks(self, X: Floats, y: Floats | None) -> Iterator[tuple[Floats, Floats | None]]:
        """The next rows in blocks. Those end at fixed ids, however the calls are cut."""
        for end in range(BLOCK - self.n_rows % BLOCK, len(X) + BLOCK, BLOCK):
            block = slice(max(end - BLOCK, 0), end)
            yield X[block], None if y is None else y[block]

    def admit(self, X: Floats, y: Floats | None, end: int) -> None:
        """Put a block of rows in the table, and take them through the stages before `end`."""
        series, labels = self.series, NO_ROWS if y is None else y
        if self.n_rows % BLOCK == 0:
            series.review(self)
        stop = end if self.is_compiled and series.column < 0 else self.pool.first_stop
        while self.pool.pipeline.run(self.rows, 0, stop, X, labels) == NO_ROOM:
            self.resize(min(2 * len(self.rows.info), MAX_WAITING + BLOCK))
        self.n_rows += len(X)
        if series.column >= 0:
            series.assign(self.rows, X, self)
        if stop < end:
            self._run_rest(self.rows, end)

    def resize(self, size: int) -> None:
        """Move the pending rows to a table of this size."""
        ids = np.arange(self.rows.span.oldest, self.n_rows)
        self.rows = self.rows.resized(size, ids)
        if self.series.rows is not None:
            self.series.rows = self.series.rows.resized(size, ids)

    def start_at(self, row_id: int) -> None:
        """Give the first row of a new stream this id."""
        self.n_rows = self.rows.span.n_rows = self.rows.span.oldest = row_id

    def advance_with(self, reader: TableReader, X: Floats, y: Floats | None) -> Said:
        """Note the kinds of columns that were empty, and advance: both happen, or neither."""
        if reader is not self.reader:
            self.reader = reader
            for predictor in (self.pool, *self.series.predictors):
                predictor.guard.set_kinds(reader.codes)
        return self.advance(X, y)

    def advance_unseen(self, reader: TableReader, X: Floats) -> None:
        """Decide on rows whose answers nobody gets, so that they do not count toward the rate."""
        steering = self.decider.controller.steering
        debt = steering.debt
        self.advance_with(reader, X, None)
        steering.debt = debt

    def learn(self, row_id: Integers, y: Floats) -> None:
        """Take labels for waiting rows, or raise with nothing changed."""
        pool, rows = self.pool, self.rows
        stop = N_STAGES if self.is_compiled and self.series.column < 0 else pool.first_stop
        for start in range(0, len(row_id), BLOCK):
            if (bad := pool.pipeline.run(rows, 0, stop, NO_ROWS, y, row_id, start)) != DONE:
                rows.raise_unknown(int(row_id[bad]))
            if stop < N_STAGES:
                self._run_rest(rows, N_STAGES)

    def assess(self, X: Floats, level: float) -> Said:
        """Judge each row as if it came next."""
        parts = [_said(rows, n) for rows, n in self._what_if_blocks(X, N_STAGES, level)]
        return parts[0] if len(parts) == 1 else _join(parts)

    def explain(self, X: Floats) -> Floats:
        """What each column adds to the log of each row's expected loss, over typical values."""
        typical = self.history.typical_rows()
        return swap_effects(lambda rows, _: self._log_loss(rows), X, typical, average=np.mean)

    def _log_loss(self, X: Floats) -> Floats:
        parts = []
        for rows, n in self._what_if_blocks(np.ascontiguousarray(X), FINDER, 0.0):
            info, log_loss = rows.info[:n], np.log(rows.answer["variance"][:n].mean(axis=1))
            # A row that is refused as outside counts as a surprise, the more so the farther out.
            outside = np.where(info["reason"] == OUTSIDE, np.log(SURPRISE + info["novelty"]), 0)
            parts.append(log_loss + outside)
        return np.concatenate(parts)

    def has_outlier(self, x: Floats) -> bool:
        """Whether this one row has a feature far outside its range."""
        return compiled(has_outlier)(self.pool.guard.handle, x)

    def take_over(self, other: Self) -> None:
        """Continue a stream in which no label has been seen, whatever its number of outputs."""
        rows = other.rows
        self.start_at(int(rows.span.oldest))
        if other.n_rows:
            self.advance(rows.raw[np.arange(self.n_rows, other.n_rows) % len(rows.raw)], None)

    def _run_rest(self, rows: PendingRows, end: int) -> None:
        """Go on from the pool's `first_stop`, where Python code comes between the stages."""
        self.pool.run_rest(rows)
        if self.series.column >= 0:
            self.series.run(rows)
        if self.rule is not None and end > DECIDER:
            run_rule(self.rule, rows)
        self.pool.pipeline.run(rows, FINDER, end)

    def _what_if_blocks(
        self, X: Floats, end: int, level: float
    ) -> Iterator[tuple[PendingRows, int]]:
        """Each block's table after the stages before `end`, and its number of rows."""
        rows = self.what_if = self.what_if or self.rows.for_what_if()
        rows.work.level = level
        for start in range(0, len(X), BLOCK):
            block = X[start : start + BLOCK]
            self.pool.pipeline.run(rows, 0, self.pool.first_stop, block)
            if self.series.column >= 0:
                self.series.assign(rows, block, self)
            self._run_rest(rows, end)
            yield rows, len(block)

    def to_state(self) -> dict[str, Any]:
        """Everything but scratch space."""
        return storing.dump(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Stream":
        """Undo `to_state`."""
        return storing.load(cls, state)


def _said(rows: PendingRows, n: int) -> Said:
    # Slicing costs as much as copying, so the views of a live loop's single row are kept.
    prediction, score, details = rows.first_said if n == 1 else rows.said(n)
    return prediction.copy(), score.copy(), details.copy()


def _join(parts: list[Said]) -> Said:
    prediction, score, details = map(np.concatenate, zip(*parts, strict=True))
    return prediction, score, details
