"""What a stored stream holds, and how a part that it lacks learns again.

The facts are always there: the columns, the sizes, the history of labelled rows, and the rows that
wait. A migration that cannot convert a learned part gives None for it. The loader then replays the
facts through a new stream, and puts the parts that were stored over that.
"""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix
from skreject._online.engine.history import History
from skreject._online.engine.predictor import Predictor
from skreject._online.engine.regressors import make_regressor
from skreject._online.engine.rows import PendingRows
from skreject._online.engine.sizes import checked_sizes
from skreject._online.limits import MAX_WAITING
from skreject._targets import check_limit

if TYPE_CHECKING:
    from skreject._online.engine.stream import Stream

# The parts that learn. Any of them may be None, as may any field of theirs.
LEARNED_PARTS = ("pool", "finder", "series", "decider")


def dump(stream: "Stream") -> dict[str, Any]:
    """The facts, and the parts that have learned from them."""
    return {
        "reader": stream.reader,
        "rule": stream.rule,
        "aims": stream.aims,
        "delay": int(stream.rows.work.delay),
        "sizes": dict(stream.sizes),
        "history": stream.history.to_state(),
        "rows": stream.rows.to_state(),
        **{name: getattr(stream, name).to_state() for name in LEARNED_PARTS},
    }


def load(cls: type["Stream"], state: dict[str, Any]) -> "Stream":
    """Make a stream of the stored sizes, and load each part into it."""
    reader, delay, sizes = state["reader"], state["delay"], checked_sizes(state["sizes"])
    size, m = np.shape(state["rows"]["y"])
    if not (delay >= 0 and size and m):
        raise ValueError(f"It has {size} pending rows of {m} outputs, and a delay of {delay}.")
    for name in ("max_rmse", "tolerance", "relative_tolerance"):
        check_limit(name, getattr(state["aims"][0], name), m)
    regressor = state["pool"]["regressor"] or make_regressor(None, reader.feature_names(), m, sizes)
    candidates = state["finder"] and np.ravel(state["finder"]["columns"]).tolist()
    # joblib may have mapped a rule's arrays read-only, and a copy of them can be written.
    stream = cls(reader, regressor, copy.deepcopy(state["rule"]), m, delay, sizes, candidates)
    stream.aim(*state["aims"])

    if _lacks_a_part({name: state[name] for name in LEARNED_PARTS}):
        # Of a regressor that has to learn again, a migration may still know some fields.
        if known := state["pool"].get("regressor_fields"):
            regressor.load(known, "regressor")
        _replay(stream, state)
        if known:
            regressor.load(known, "regressor")
        stream.rule = copy.deepcopy(state["rule"])
    stream.resize(size)
    stream.history.load(state["history"], "history")
    stream.rows.load(state["rows"], "rows")
    stream.n_rows = int(stream.rows.span.n_rows)
    stream.pool.load(state["pool"])
    for name in ("finder", "decider"):
        if state[name] is not None:
            getattr(stream, name).load(state[name], name)
    if state["series"] is not None:
        stream.series.load(state["series"], stream)
    return stream


def _lacks_a_part(state: Any) -> bool:
    return state is None or (type(state) is dict and any(map(_lacks_a_part, state.values())))


class _AsPredicted:
    """Stands in for a user's model, which has learned the rows, and says what it said then."""

    def __init__(self, regressor: Any, first_id: int, predictions: Matrix) -> None:
        self.kept, self.first_id, self.predictions = regressor.kept, first_id, predictions

    def run(self, rows: PendingRows) -> None:
        slots = rows.events[rows.events >= 0]
        rows.prediction[slots] = self.predictions[rows.info["id"][slots] - self.first_id]


def _replay(stream: "Stream", state: dict[str, Any]) -> None:
    """Take a new stream through the history and the pending rows, each label when it came.

    Rows that never got a label and no longer wait are gone, so the older ones close ranks.
    """
    history = History(*stream.history.arguments)
    history.load(state["history"], "history")
    table, order = state["rows"], history.order()
    oldest, n_rows = table["span"]["oldest"], table["span"]["n_rows"]
    labelled, arrived = history.timing["id"][order], history.timing["arrived"][order]
    ids = np.union1d(labelled, np.arange(oldest, n_rows))
    at, slots = np.searchsorted(ids, labelled), ids % len(table["y"])
    raw, predictions = table["raw"][slots], table["answer"]["prediction"][slots]
    raw[at], predictions[at] = history.raw[order], history.prediction[order]

    first_id, pool, delay = n_rows - len(ids), stream.pool, stream.rows.work.delay
    if not pool.is_compiled:
        stream.pool = Predictor(stream, _AsPredicted(pool.regressor, first_id, predictions))
    elif state["pool"]["regressor"] is not None:
        # The stored regressor has learned these rows, so a new one gives the errors to learn from.
        stream.pool = Predictor(stream, type(pool.regressor)(*pool.regressor.arguments))
    stream.start_at(first_id)
    stored_guard = state["pool"]["guard"] or {"state": {"clock": n_rows}}
    clock = max(stored_guard["state"]["clock"] - len(ids), 0)
    stream.pool.guard.state.clock = stream.pool.guard.state.latest = clock

    n_decided, stream.rows.work.delay = 0, 0
    for place, due, y in zip(at, np.searchsorted(ids, arrived), history.y[order], strict=True):
        if due > n_decided:
            stream.advance(raw[n_decided:due], None)
            n_decided = due
        if place >= n_decided - MAX_WAITING:
            stream.learn(np.array([first_id + place]), y[None])
    if n_decided < len(ids):
        stream.advance(raw[n_decided:], None)
    stream.rows.work.delay = delay

    if stream.pool is not pool:
        pool.guard.assign(stream.pool.guard)
        pool.errors.assign(stream.pool.errors)
        stream.pool = pool
