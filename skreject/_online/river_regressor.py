"""A stream estimator behind river's interface."""

import copy
from collections import OrderedDict, deque
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from river import base
from sklearn.base import clone

from skreject._data import LARGEST_VALUE, Floats, _check_range, check_labels
from skreject._engine.limits import MAX_WAITING
from skreject._online.regressor import OnlineRejectingRegressor
from skreject._params import raise_invalid

# A new feature restarts the model from this many of the latest labelled rows.
REPLAYED = 1000


class RiverRegressor(base.Regressor):
    """A river regressor that gives None where it abstains. See `skreject.to_river`.

    Parameters
    ----------
    model
        An `OnlineRejectingRegressor`, fitted or not. A copy of it does the learning.
    """

    def __init__(self, model: OnlineRejectingRegressor) -> None:
        if not isinstance(model, OnlineRejectingRegressor):
            raise_invalid(
                "model", "an OnlineRejectingRegressor; put any scaler in its estimator", model
            )
        self.model = model
        self.n_seen = self.n_answered = 0
        self._live = copy.deepcopy(model)
        self._fixed = hasattr(model, "n_features_in_")
        # Each feature's key with its missing value, in the order of the columns.
        names = getattr(model, "feature_names_in_", range(getattr(model, "n_features_in_", 0)))
        self._blank: dict[Any, float] = dict.fromkeys(names, np.nan)
        self._outputs: list[Any] | None = None
        # The ids of the rows that wait for a label, by their bytes, the longest unused first.
        self._waiting: OrderedDict[bytes, list[int]] = OrderedDict()
        self._recent: deque[tuple[bytes, bytes]] = deque(maxlen=0 if self._fixed else REPLAYED)

    def predict_one(self, x: dict[Any, Any]) -> Any:
        """Decide on the next row: a float, a dict for several outputs, or None to abstain."""
        row = self._row(x)
        if not row.size:
            self.n_seen += 1
            return None
        row_id, said, score = self._live._continue(row, None)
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

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn the label of a row, whether or not it was predicted."""
        label, outputs = self._label(y)
        row = self._row(x)
        if not row.size:
            return
        key = row.tobytes()
        ids = self._waiting.get(key, [])
        self._drop_expired(ids)
        row_id = ids[0] if ids else self._live._continue(row, None, counted=False)[0]
        self._live._learn(np.array([row_id]), label)
        del ids[:1]
        if not ids:
            self._waiting.pop(key, None)
        self._outputs = outputs
        self._recent.append((key, label.tobytes()))

    def _drop_expired(self, ids: list[int]) -> None:
        while ids and ids[0] < self._live.n_samples_seen_ - MAX_WAITING:
            del ids[0]

    def _label(self, y: Any) -> tuple[Floats, list[Any] | None]:
        outputs = (self._outputs or sorted(y, key=repr)) if isinstance(y, dict) else None
        if type(y) is float and abs(y) <= LARGEST_VALUE:
            label = np.array([y])
        elif outputs is None:
            label = check_labels(np.array([y]))
        elif y.keys() == set(outputs):
            label = check_labels(np.array([[y[key] for key in outputs]]))
        else:
            raise_invalid("y", f"a dict with the keys {outputs}", y)
        if label.size != getattr(self._live, "n_outputs_", label.size):
            raise_invalid("y", f"a label with {self._live.n_outputs_} output(s)", y)
        return label, outputs

    def _row(self, x: dict[Any, Any]) -> Floats:
        """The checked row, in columns that grow to take in new keys."""
        merged = self._blank | x
        new = len(merged) > len(self._blank)
        if new:
            if self._fixed and self._blank.keys().isdisjoint(x):
                raise_invalid("x", f"a dict with some of the fitted keys {list(self._blank)}", x)
            added = [] if self._fixed else sorted(x.keys() - self._blank.keys(), key=repr)
            merged = {key: merged[key] for key in [*self._blank, *added]}
        try:
            row = np.fromiter(merged.values(), np.float64, len(merged))[None]
        except (TypeError, ValueError):
            key = next(k for k, v in merged.items() if not (v is None or isinstance(v, Real)))
            raise_invalid(f"Feature {key!r}", "a number or None", merged[key])
        _check_range(row, "x", list(merged))
        if new and not self._fixed:
            self._restart(list(merged), row)
        return row

    def _restart(self, keys: list[Any], row: Floats) -> None:
        live = clone(self._live).set_params(delay=0)
        live._start(row, None, keys)
        padding = np.full(len(keys) - len(self._blank), np.nan).tobytes()
        recent = [(old + padding, label) for old, label in self._recent]
        if recent:
            X, y = (np.array([np.frombuffer(part) for part in parts]) for parts in zip(*recent))  # noqa: B905
            live.partial_fit(X, y)
        self._live, self._blank = live, dict.fromkeys(keys, np.nan)
        self._recent = deque(recent, REPLAYED)
        self._waiting.clear()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": OnlineRejectingRegressor()}

    def _unit_test_skips(self) -> set[str]:
        # It demands a float before any label has been seen, which is just when we must abstain.
        return {"check_regressor_predicts_float_before_learning"}
