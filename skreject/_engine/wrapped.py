"""Model stages for scikit-learn's and river's regressors."""

import copy
from collections.abc import Callable
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags

from skreject._data import Floats
from skreject._engine.jit import Arrays, Events, entry
from skreject._engine.ledger import COLD, Rows, copy_values, state_prediction
from skreject._engine.window import all_missing
from skreject._params import raise_invalid

# What the model does at an event. LEARN_SAME reuses the row that was just predicted.
SKIP, PREDICT, LEARN, LEARN_SAME = range(4)


def wrap(estimator: Any, keys: list[Any], n_outputs: int) -> "Wrapped":
    """The stage for a fresh copy of `estimator`. river's models get features by these `keys`."""
    if not isinstance(estimator, type):
        if hasattr(estimator, "learn_one"):
            return RiverModel(estimator, keys, n_outputs)
        if hasattr(estimator, "partial_fit") and hasattr(estimator, "__sklearn_tags__"):
            return SklearnModel(estimator, n_outputs)
    _refuse(estimator)


def _refuse(estimator: Any) -> NoReturn:
    allowed = "None, a scikit-learn regressor with partial_fit, or a river regressor or pipeline"
    raise_invalid("estimator", allowed, estimator)


class Wrapped:
    """Calls a model row by row.

    A subclass gives the rows their form, and the two calls. With one output, a label and a
    prediction are a number; with several, a list.
    """

    n_memo = 0
    cheap_to_copy = False
    trained = False

    def _rows(self, X: Floats) -> Any:
        raise NotImplementedError

    def _calls(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        raise NotImplementedError

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Predict and learn, in the order of the events."""
        table = Rows(*rows)
        size, m = len(events), table.y.shape[1]
        X, y, steps = np.empty((size, table.x.shape[1])), np.empty((size, m)), np.empty_like(events)
        n_rows, n_labels = _gather(rows, events, X, y, steps)
        inputs = iter(self._rows(X[:n_rows]))
        labels = iter((y[:n_labels, 0] if m == 1 else y[:n_labels]).tolist())
        predict, learn = self._calls()
        nothing = np.nan if m == 1 else [np.nan] * m
        said, row = [], None
        # A diverging model overflows. That is met by abstaining, not by a warning on every row.
        with np.errstate(all="ignore"):
            for step in steps.tolist():
                try:
                    if step == PREDICT:
                        row = next(inputs)
                        said.append(predict(row) if self.trained else nothing)
                    elif step != SKIP:
                        learn(row if step == LEARN_SAME else next(inputs), next(labels))
                        self.trained = True
                except (ArithmeticError, ValueError) as error:
                    if not _is_divergence(error):
                        raise
                    if step == PREDICT:
                        said.append(nothing)
        if said:
            _scatter(rows, events, steps, np.array(said, np.float64).reshape(len(said), m))


def _is_divergence(error: Exception) -> bool:
    # scikit-learn reports weights that overflowed as a ValueError, told apart only by its words.
    return isinstance(error, ArithmeticError) or any(
        words in str(error) for words in ("overflow", "non-finite")
    )


class RiverModel(Wrapped):
    """One multi-target model, or one model per output."""

    def __init__(self, estimator: Any, keys: list[Any], n_outputs: int) -> None:
        from river import base, compose

        last = estimator
        while isinstance(last, compose.Pipeline):
            last = list(last.steps.values())[-1]
        self.joint = isinstance(last, base.MultiTargetRegressor)
        if not (self.joint or isinstance(last, base.Regressor)):
            _refuse(estimator)
        self.keys, self.n_outputs = keys, n_outputs
        self.models = [estimator.clone() for _ in range(1 if self.joint else n_outputs)]

    def _rows(self, X: Floats) -> Any:
        return map(dict, map(zip, repeat(self.keys), X.tolist()))

    def _calls(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        if self.n_outputs == 1 and not self.joint:
            return self.models[0].predict_one, self.models[0].learn_one
        return self._predict, self._learn

    def _predict(self, row: Any) -> Any:
        if not self.joint:
            return [model.predict_one(row) for model in self.models]
        said = self.models[0].predict_one(row)
        values = [said.get(j, np.nan) for j in range(self.n_outputs)]
        return values if self.n_outputs > 1 else values[0]

    def _learn(self, row: Any, y: Any) -> None:
        labels = [dict(enumerate(y if self.n_outputs > 1 else [y]))] if self.joint else y
        for model, label in zip(self.models, labels, strict=True):
            model.learn_one(row, label)


class SklearnModel(Wrapped):
    """One multi-output model, or one model per output."""

    def __init__(self, estimator: Any, n_outputs: int) -> None:
        if not is_regressor(estimator):
            _refuse(estimator)
        self.tags, self.n_outputs = get_tags(estimator).target_tags, n_outputs
        n_models = 1 if self.tags.multi_output else n_outputs
        # A frozen estimator clones to itself, and the user's instance must never learn.
        self.models = [copy.deepcopy(clone(estimator)) for _ in range(n_models)]

    def _rows(self, X: Floats) -> Any:
        return X[:, None, :]

    def _calls(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        return self._predict, self._learn

    def _predict(self, row: Any) -> Any:
        values = np.ravel([model.predict(row) for model in self.models])
        return values if self.n_outputs > 1 else values[0]

    def _learn(self, row: Any, y: Any) -> None:
        if len(self.models) > 1:
            labels = y
        else:
            labels = [y] if self.n_outputs > 1 or self.tags.single_output else [[y]]
        for model, label in zip(self.models, labels, strict=True):
            model.partial_fit(row, np.array([label]))


@entry
def _gather(table: Arrays, events: Events, X: Floats, y: Floats, steps: Events) -> tuple[int, int]:
    """Say what the model does at each event, and copy out the rows and labels that it gets."""
    rows = Rows(*table)
    n_rows = n_labels = 0
    for i, event in enumerate(events):
        slot = max(event, ~event)
        if all_missing(rows.x[slot]) or (event >= 0 and rows.info[slot].fault == COLD):
            steps[i] = SKIP
            continue
        steps[i] = PREDICT
        if event < 0:
            same = i > 0 and events[i - 1] == slot and steps[i - 1] == PREDICT
            steps[i] = LEARN_SAME if same else LEARN
            copy_values(rows.y[slot], y[n_labels])
            n_labels += 1
        if steps[i] != LEARN_SAME:
            filled = rows.tame_x[slot] if event >= 0 else rows.late_x[slot]
            for j, value in enumerate(rows.x[slot]):
                X[n_rows, j] = filled[j] if np.isnan(value) else value
            n_rows += 1
    return n_rows, n_labels


@entry
def _scatter(table: Arrays, events: Events, steps: Events, predictions: Floats) -> None:
    n = 0
    for i, event in enumerate(events):
        if steps[i] == PREDICT:
            state_prediction(Rows(*table), event, predictions[n])
            n += 1
