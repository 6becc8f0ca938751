"""Takes each event through the steps of each stage.

A step is compiled on its own and called through a pointer. Were it called by name, numba would
optimise it once more for every function above it, and a first call would wait longer.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numba import types

from skreject._online.engine.compiled.compiler import Integers, Matrix, compiled, kernel, numba_type
from skreject._online.engine.compiled.structs import Handle, HandleMaker, Struct
from skreject._online.engine.rows import PendingRows, admit, receive

# The stages, in the order in which an event goes through them.
GUARD, REGRESSOR, RISK, FINDER, HISTORY, DECIDER = range(6)
N_STAGES = 6

NO_ROWS, NO_IDS = np.empty((0, 1)), np.empty(0, np.int64)
# What a run returns, if not the place of a bad id.
DONE, NO_ROOM = -1, -2
_UNBOUND: tuple[Any, Any] = None, None

# A step is a plain function `step(stage, rows, slot)` that numba can compile.
Steps = tuple[Callable[[Any, PendingRows, int], None], ...]


class Stage(Struct):
    """A struct, and the steps that it takes when a row is decided and when its label comes."""

    on_row: ClassVar[Steps] = ()
    on_label: ClassVar[Steps] = ()


class Pipeline:
    """One of each stage.

    numba takes as long to look at one struct among a call's arguments as a stage takes for a row.
    So a call passes one handle, to both the stages and the table, and does all that it can at once.
    """

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self._stages_handle: Handle | None = None
        # A predictor meets two tables: that of the live rows, and that of the what-if rows.
        self._bound: dict[bool, tuple[PendingRows, Handle]] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self.stages, memo))

    def run(
        self,
        rows: PendingRows,
        first: int,
        end: int,
        X: Matrix = NO_ROWS,
        y: Matrix = NO_ROWS,
        row_id: Integers = NO_IDS,
        start: int = 0,
    ) -> int:
        """Take the table's events through `stages[first:end]`.

        With `X`, those are first made from these rows and any labels, and with `row_id` from these
        labels. Return DONE, or else what `admit` or `receive` found wrong, with nothing changed.
        """
        table, handle = self._bound.get(rows.is_live, _UNBOUND)
        if table is not rows:
            handle = self.bind(rows)
        return self._run(handle, first, end, X, y, row_id, start)

    def bind(self, rows: PendingRows) -> Handle:
        """Make the handle for a table, and compile if this process has not yet."""
        steps, make_stages, make_handle, self._run = _compile(tuple(map(type, self.stages)))
        if self._stages_handle is None:
            pairs = zip(self.stages, steps, strict=True)
            entries = tuple((stage.handle, len(stage.on_row), *own) for stage, own in pairs)
            self._stages_handle = make_stages(entries)
        handle = make_handle(self._stages_handle, rows.handle)
        self._bound[rows.is_live] = rows, handle
        return handle


@cache
def _compile(classes: tuple[type[Stage], ...]) -> tuple[list[Any], HandleMaker, HandleMaker, Any]:
    """The steps of each stage, the makers of the two handles, and the loop over events.

    The inner handle has a tuple for each stage: its struct, its number of steps for a row, and all
    its steps.
    """
    steps, stage_types = [], []
    for cls in classes:
        arguments = cls.numba_type, PendingRows.numba_type, types.int64
        steps.append([compiled(step, arguments) for step in cls.on_row + cls.on_label])
        step_types = [types.FunctionType(types.none(*arguments))] * len(steps[-1])
        stage_types.append(types.Tuple([cls.numba_type, types.int64, *step_types]))
    name = "_".join(cls.__name__ for cls in classes)
    inner = HandleMaker(f"stages_{name}", {"stages": types.Tuple(stage_types)})
    outer = HandleMaker(name, {"inner": inner.numba_type, "rows": PendingRows.numba_type})
    others = map(numba_type, (int, int, Matrix, Matrix, Integers, int))
    return steps, inner, outer, compiled(_run, (outer.numba_type, *others), name)


@kernel
def _take_steps(stage: Any, rows: PendingRows, event: int) -> None:
    struct, n_row_steps, steps = stage[0], stage[1], stage[2:]
    first, end, slot = (0, n_row_steps, event) if event >= 0 else (n_row_steps, len(steps), ~event)
    for i in range(first, end):
        steps[i](struct, rows, slot)


def _run(
    pipeline: Any, first: int, end: int, X: Matrix, y: Matrix, row_id: Integers, start: int
) -> int:
    stages, rows = pipeline.inner.stages, pipeline.rows
    if len(X) and not admit(rows, X, y):
        return NO_ROOM
    bad = receive(rows, row_id, y, start) if len(row_id) else DONE
    if bad != DONE:
        return bad
    rows.work.n_said = 0
    for i in range(rows.work.n_events):
        event = rows.work_events[i]
        # Each stage has a type of its own, so they cannot be looped over.
        if first <= GUARD < end:
            _take_steps(stages[GUARD], rows, event)
        if first <= REGRESSOR < end:
            _take_steps(stages[REGRESSOR], rows, event)
        if first <= RISK < end:
            _take_steps(stages[RISK], rows, event)
        if first <= FINDER < end:
            _take_steps(stages[FINDER], rows, event)
        if first <= HISTORY < end:
            _take_steps(stages[HISTORY], rows, event)
        if first <= DECIDER < end:
            _take_steps(stages[DECIDER], rows, event)
    return DONE
