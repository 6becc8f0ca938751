"""Regressor stages for scikit-learn's and river's regressors."""

import copy
import gc
import random
from collections.abc import Callable
from itertools import repeat
from types import FunctionType, ModuleType
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils import check_random_state, get_tags

from skreject._data import Floats
from skreject._online.engine.compiled.compiler import Integers, Matrix, compiled
from skreject._online.engine.compiled.vectors import copy_values, count_missing
from skreject._online.engine.regressors.protocol import state_prediction
from skreject._online.engine.rows import EXTREME, NO_LABELS_YET, Kept, PendingRows
from skreject._params import raise_invalid
from skreject._storage import stored

# What the model does at an event. LEARN_SAME reuses the row that was just predicted.
SKIP, PREDICT, LEARN, LEARN_SAME = range(4)


def wrap(estimator: Any, keys: list[Any], n_outputs: int) -> "ModelAdapter":
    """The stage for a fresh copy of `estimator`. river's models get features by these `keys`."""
    if not isinstance(estimator, type):
        if hasattr(estimator, "learn_one"):
            return RiverAdapter(estimator, keys, n_outputs)
        if hasattr(estimator, "partial_fit") and hasattr(estimator, "__sklearn_tags__"):
            return SklearnAdapter(estimator, n_outputs)
    _raise_unusable(estimator)


def _raise_unusable(estimator: Any) -> NoReturn:
    allowed = "None, a scikit-learn regressor with partial_fit, or a river regressor or pipeline"
    raise_invalid("estimator", allowed, estimator)


class ModelAdapter:
    """Calls a model row by row.

    A subclass gives the rows their form, and the two calls. With one output, a label and a
    prediction are a number; with several, a list.
    """

    kept = Kept()
    trained = False
    models: list[Any]
    generators: list[Any] | None = None

    def to_state(self) -> dict[str, Any]:
        """The user's models, and plain values."""
        return {name: value for name, value in vars(self).items() if name != "generators"}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`. Predictions are checked as they come, so these need no checks."""
        self = cls.__new__(cls)
        # joblib may have mapped the models' arrays read-only, and their own compiled code would
        # write to them all the same. A copy can be written.
        vars(self).update(state, models=copy.deepcopy(state["models"]), generators=None)
        self._prepare()
        return self

    def _prepare(self) -> None:
        """Make the models fit for a stream, and compile, so that no live loop waits for it."""
        for model in self.models:
            _give_own_generators(model)
        compiled(_gather)
        compiled(_scatter)

    def _rows(self, X: Floats) -> Any:
        raise NotImplementedError

    def _calls(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        raise NotImplementedError

    def run(self, rows: PendingRows) -> None:
        """Predict and learn, in the order of the table's events."""
        if rows.is_live:
            return self._run(rows)
        # Some models draw random numbers to predict. A what-if row must not use those up.
        if self.generators is None and self.trained:
            self.generators = _find_generators(self.models)
        before = copy.deepcopy(self.generators or [])
        try:
            self._run(rows)
        finally:
            for generator, saved in zip(self.generators or [], before, strict=True):
                generator.__setstate__(saved.__getstate__())

    def _run(self, rows: PendingRows) -> None:
        size, m = rows.n_events, rows.y.shape[1]
        X, y, steps = (
            np.empty((size, rows.x.shape[1])),
            np.empty((size, m)),
            np.empty(size, np.int64),
        )
        n_rows, n_labels = compiled(_gather)(rows.handle, X, y, steps)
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
            predictions = np.array(said, np.float64).reshape(len(said), m)
            compiled(_scatter)(rows.handle, steps, predictions)


def _give_own_generators(model: Any) -> None:
    """Replace each `random_state=None`, which stands for NumPy's global generator.

    A failed call is undone by replaying the earlier ones on a copy. That gives the same model only
    if the copy holds every generator that the model draws from.
    """
    if not hasattr(model, "get_params"):
        return
    for name, value in model.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            # The seed comes from the global generator, so seeding that one still has its effect.
            seed = check_random_state(None).randint(2**31)
            model.set_params(**{name: np.random.RandomState(seed)})


def _find_generators(models: list[Any]) -> list[Any]:
    """The generators of random numbers that these objects hold, at any depth."""
    found, seen, queue = [], set(), list(models)
    while queue:
        item = queue.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            if isinstance(item, random.Random | np.random.BitGenerator):
                found.append(item)
            else:
                queue += gc.get_referents(item)
    return found


def _is_divergence(error: Exception) -> bool:
    # scikit-learn reports weights that overflowed as a ValueError, told apart only by its words.
    return isinstance(error, ArithmeticError) or any(
        words in str(error) for words in ("overflow", "non-finite")
    )


@stored("stream.adapter.river")
class RiverAdapter(ModelAdapter):
    """One multi-target model, or one model per output."""

    def __init__(self, estimator: Any, keys: list[Any], n_outputs: int) -> None:
        from river import base, compose

        last = estimator
        while isinstance(last, compose.Pipeline):
            last = list(last.steps.values())[-1]
        self.joint = isinstance(last, base.MultiTargetRegressor)
        if not (self.joint or isinstance(last, base.Regressor)):
            _raise_unusable(estimator)
        self.keys, self.n_outputs = keys, n_outputs
        self.models = [estimator.clone() for _ in range(1 if self.joint else n_outputs)]
        self._prepare()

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


@stored("stream.adapter.sklearn")
class SklearnAdapter(ModelAdapter):
    """One multi-output model, or one model per output."""

    def __init__(self, estimator: Any, n_outputs: int) -> None:
        if not is_regressor(estimator):
            _raise_unusable(estimator)
        tags = get_tags(estimator).target_tags
        self.single_output, self.n_outputs = tags.single_output, n_outputs
        n_models = 1 if tags.multi_output else n_outputs
        # A frozen estimator clones to itself, and the user's instance must never learn.
        self.models = [copy.deepcopy(clone(estimator)) for _ in range(n_models)]
        self._prepare()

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
            labels = [y] if self.n_outputs > 1 or self.single_output else [[y]]
        for model, label in zip(self.models, labels, strict=True):
            model.partial_fit(row, np.array([label]))


def _gather(rows: PendingRows, X: Matrix, y: Matrix, steps: Integers) -> tuple[int, int]:
    """Say what the model does at each event, and copy out the rows and labels that it gets."""
    events, n_rows, n_labels = rows.work_events, 0, 0
    for i in range(rows.work.n_events):
        event = events[i]
        slot = max(event, ~event)
        row, x = rows.info[slot], rows.x[slot]
        extreme = max(row.label_outlier, row.feature_outlier) == EXTREME
        unfit = row.fault == NO_LABELS_YET if event >= 0 else extreme
        if unfit or count_missing(x) == len(x):
            steps[i] = SKIP
            continue
        steps[i] = PREDICT
        if event < 0:
            same = i > 0 and events[i - 1] == slot and steps[i - 1] == PREDICT
            steps[i] = LEARN_SAME if same else LEARN
            copy_values(rows.y[slot], y[n_labels])
            n_labels += 1
        if steps[i] != LEARN_SAME:
            filled = rows.clipped_x[slot] if event >= 0 else rows.learned_x[slot]
            for j in range(len(x)):
                X[n_rows, j] = filled[j] if np.isnan(x[j]) else x[j]
            n_rows += 1
    return n_rows, n_labels


def _scatter(rows: PendingRows, steps: Integers, predictions: Matrix) -> None:
    n = 0
    for i in range(rows.work.n_events):
        if steps[i] == PREDICT:
            state_prediction(rows, rows.work_events[i], predictions[n])
            n += 1
