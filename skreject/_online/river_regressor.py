"""A stream estimator behind river's interface."""

import copy
from collections import OrderedDict, deque
from collections.abc import Iterator
from threading import RLock
from typing import Any

import numpy as np
from river import base
from sklearn.base import clone

from skreject._columns import is_missing
from skreject._data import Floats, check_labels
from skreject._online.bridge import to_river
from skreject._online.limits import MAX_WAITING
from skreject._online.regressor import OnlineRejectingRegressor
from skreject._online.shapes import check_one_label
from skreject._online.table import TableReader
from skreject._params import raise_invalid

# A new feature restarts the model from this many of the latest labelled rows.
REPLAYED = 1000


class RiverRegressor(base.Regressor, base.MultiTargetRegressor):
    """A river regressor that gives None where it abstains. See `skreject.to_river`.

    Parameters
    ----------
    model
        An `OnlineRejectingRegressor`, fitted or not. A copy of it does the learning.
    """

    def __init__(self, model: OnlineRejectingRegressor) -> None:
        if not isinstance(model, OnlineRejectingRegressor):
            allowed = "an OnlineRejectingRegressor; put any scaler in its estimator"
            raise_invalid("model", allowed, model)
        self.model = model
        self.n_seen = self.n_answered = 0
        self._live = copy.deepcopy(model)
        self._fixed = hasattr(model, "n_features_in_")
        self._outputs: list[Any] | None = None
        # The ids of the rows that wait for a label, by their bytes, the longest unused first.
        self._waiting: OrderedDict[bytes, list[int]] = OrderedDict()
        self._recent: deque[tuple[bytes, bytes]] = deque(maxlen=0 if self._fixed else REPLAYED)
        self._lock = RLock()

    def predict_one(self, x: dict[Any, Any]) -> Any:
        """Decide on the next row: a float, a dict for several outputs, or None to abstain."""
        with self._lock:
            row, reader = self._read(x)
            if row is None or self._is_far_off(row):
                self.n_seen += 1
                return None
            row_id, (said, score, _) = self._live._continue(row, reader, None)
            key = row.tobytes()
            ids = self._waiting.setdefault(key, [])
            ids.append(row_id)
            if len(ids) > 1:
                self._waiting.move_to_end(key)
                self._drop_expired(ids)
            elif len(self._waiting) > MAX_WAITING:
                self._waiting.popitem(last=False)
            self.n_seen += 1
            if score[0] < 0:
                return None
            self.n_answered += 1
            prediction = said[0].tolist()
            if self._outputs is None and len(prediction) == 1:
                return prediction[0]
            return dict(zip(self._outputs or range(len(prediction)), prediction, strict=True))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:  # type: ignore[override]
        """Learn the label of a row, whether or not it was predicted."""
        with self._lock:
            label, outputs = self._label(y)
            row, reader = self._read(x)
            if row is None:
                return
            key, live = row.tobytes(), self._live
            ids = self._waiting.get(key)
            if ids:
                self._drop_expired(ids)
            if not ids:
                live._aim()
                ids = self._waiting[key] = [live.n_samples_seen_]
                live._journal_.call("advance_unseen", reader, row)
            live._learn(np.array(ids[:1]), label)
            del ids[0]
            if not ids:
                del self._waiting[key]
            self._outputs = outputs
            self._recent.append((key, label.tobytes()))

    def _is_far_off(self, row: Floats) -> bool:
        """Whether the row is refused for its range. It then counts only if its label comes."""
        stream = self._live._journal_.stream
        return stream.rule is None and self._live.max_abstention != 0 and stream.has_outlier(row)

    def _drop_expired(self, ids: list[int]) -> None:
        oldest = self._live._journal_.stream.n_rows - MAX_WAITING
        while ids and ids[0] < oldest:
            del ids[0]

    def _label(self, y: Any) -> tuple[Floats, list[Any] | None]:
        outputs = (self._outputs or sorted(y, key=repr)) if isinstance(y, dict) else None
        if outputs is None:
            label = check_one_label(y)
        elif y.keys() == set(outputs):
            label = check_labels(np.array([[y[key] for key in outputs]]))
        else:
            raise_invalid("y", f"a dict with the keys {outputs}", y)
        if label.size != getattr(self._live, "n_outputs_", label.size):
            raise_invalid("y", f"a label with {self._live.n_outputs_} output(s)", y)
        return label, outputs

    def _read(self, x: dict[Any, Any]) -> tuple[Any, Any]:
        """The row and its reader, in columns that grow to take in new keys. None without any."""
        journal = self._live.__dict__.get("_journal_")
        reader = journal.stream.reader if journal else TableReader([], [], [])
        if not reader.known.issuperset(x):
            if self._fixed and reader.blank.keys().isdisjoint(x):
                raise_invalid("x", f"a dict with some of the fitted keys {reader.names}", x)
            new = [] if self._fixed else x.keys() - reader.blank.keys()
            added = sorted((key for key in new if not is_missing(x[key])), key=repr)
            reader = reader.with_keys(added, [x]) if added else reader
            x = {key: value for key, value in x.items() if key in reader.blank}
            if added:
                reader.read_dicts([x])
                self._restart(reader, len(added))
        return reader.read_dicts([x]) if reader.names else (None, None)

    def _restart(self, reader: TableReader, n_added: int) -> None:
        live = clone(self._live).set_params(delay=0)
        live._start(reader.record_on(live), None)
        padding = np.full(n_added, np.nan).tobytes()
        recent = [(old + padding, label) for old, label in self._recent]
        if recent:
            X, y = (np.array([np.frombuffer(part) for part in parts]) for parts in zip(*recent))  # noqa: B905
            live._continue(X, reader, y)
        self._live, self._recent = live, deque(recent, REPLAYED)
        self._waiting.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle names the public function, so that this class is free to move.
        with self._lock:
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            state["_waiting"] = {key: list(ids) for key, ids in self._waiting.items()}
            return to_river, (self.model,), state | {"_recent": list(self._recent)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock(), _waiting=OrderedDict(state["_waiting"]))
        self._recent = deque(state["_recent"], 0 if self._fixed else REPLAYED)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": OnlineRejectingRegressor()}

    def _unit_test_skips(self) -> set[str]:
        # It demands a float before any label has been seen, which is just when we must abstain.
        return {"check_regressor_predicts_float_before_learning"}
