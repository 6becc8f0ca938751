"""The user's model as a learner, asked for whatever spread it offers."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_array, get_tags
from sklearn.utils.parallel import Parallel, delayed

from skreject._batch.columns.scaling import Rows
from skreject._batch.learners.learner import Outputs, TrainingSet
from skreject._batch.tools.arrays import Indices
from skreject._columns import CATEGORY, read_columns, take_rows
from skreject._data import Floats
from skreject._storage import stage
from skreject._unwrap import unwrap


@stage("batch.external")
class ExternalModel:
    """A fitted model that reads the table as it was given."""

    model: Any
    n_outputs: int

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """The one signal is the model's own spread, or 0. Values may be non-finite."""
        return self.run(rows.table(), signals=signals)

    def run(self, X: Any, *, signals: bool = True) -> Outputs:
        """The same for a table."""
        with _naming_text(X):
            prediction, spread = (
                consult(self.model, X) if signals else (self.model.predict(X), None)
            )
        prediction = np.asarray(prediction, dtype=np.float64).reshape(1, len(X), -1)
        if prediction.shape[2] != self.n_outputs:
            raise ValueError(
                f"y has {self.n_outputs} output(s), but the wrapped model predicts "
                f"{prediction.shape[2]} value(s) per row. If it gives a mean and a variance, wrap "
                "one that predicts the mean alone."
            )
        return Outputs(
            prediction, {} if spread is None else {"model spread": spread[None, :, None]}
        )


@dataclass
class ExternalFitter:
    """Fits a model once on all rows and once per fold. A frozen one is only asked."""

    model: Any
    X: Any  # the table, the labels and the fit parameters, all as given
    y: Floats
    params: dict[str, Any]
    kept: Indices  # the rows with weight
    repeats: Indices  # how often the model is to see each of those
    n_jobs: int | None
    fitted: ExternalModel | None = None

    def __call__(self, data: TrainingSet, _: np.random.Generator) -> tuple[ExternalModel, Outputs]:
        """The model of all rows, and the out-of-fold outputs."""
        tested, fold = self.kept[data.distinct.source[data.judged]], data.folds.fold[data.judged]
        if isinstance(self.model, FrozenEstimator):
            self.fitted = ExternalModel(self.model, self.y.shape[1])
            folds = [np.argsort(tested)]
            parts = [self.fitted.run(take_rows(self.X, np.sort(tested)))]
        else:
            jobs: list[tuple[Indices, Indices | None]] = []
            folds = []
            for k in np.unique(fold):
                mine = np.flatnonzero(fold == k)
                folds.append(mine[np.argsort(tested[mine])])
                seen = np.isin(data.distinct.inverse, data.folds.splits[k][0])
                jobs.append((self.kept.repeat(self.repeats * seen), tested[folds[-1]]))
            jobs.append((self.kept.repeat(self.repeats), None))
            parts = Parallel(n_jobs=self.n_jobs)(
                delayed(_fit_fold)(self.model, self.X, self.y, self.params, *job) for job in jobs
            )
            self.fitted = parts.pop()
        said, order = Outputs.join(parts), np.argsort(np.concatenate(folds))
        signals = {name: size[:, order] for name, size in said.signals.items()}
        return self.fitted, Outputs(said.prediction[:, order], signals)


def _fit_fold(
    model: Any, X: Any, y: Floats, params: dict[str, Any], train: Indices, test: Indices | None
) -> Any:
    """The model fitted on `train`, or only its outputs for `test`, which are smaller to keep."""
    params = {
        name: _safe_indexing(value, train) if _is_per_row(value, len(y)) else value
        for name, value in params.items()
    }
    single = y.shape[1] == 1 and get_tags(model).target_tags.single_output
    model = clone(model)
    with _naming_text(X):
        model.fit(take_rows(X, train), y[train].ravel() if single else y[train], **params)
    fitted = ExternalModel(model, y.shape[1])
    return fitted if test is None else fitted.run(take_rows(X, test))


@contextmanager
def _naming_text(X: Any) -> Iterator[None]:
    """Name the columns of text in a model's error, which the model itself seldom does."""
    try:
        yield
    except ValueError as error:
        if names := [c.name for c in read_columns(X, strict=False) if c.kind == CATEGORY]:
            error.add_note(f"The wrapped model got text in the columns {names}.")
        raise


def _is_per_row(value: Any, n_rows: int) -> bool:
    sized = isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) == n_rows
    return sized and not isinstance(value, str | dict)


def consult(model: Any, X: Any) -> tuple[Floats, Floats]:
    """A fitted model's prediction and spread, in the units of `y`."""
    unwrapped = unwrap(model)
    prediction, std = _predict(unwrapped.estimator, unwrapped.transform(X))
    with np.errstate(all="ignore"):
        spread = np.zeros(len(prediction))
        if std is not None:
            std = unwrapped.inverse_std(prediction, std).reshape(len(prediction), -1)
            spread = np.sqrt(np.mean(std**2, axis=1))
        return unwrapped.inverse_y(prediction), spread


def _predict(model: Any, X: Any) -> tuple[Floats, Floats | None]:
    # A stream estimator is not asked: models stored in format 1 were calibrated without its std.
    if "return_std" in signature(model.predict).parameters and not hasattr(model, "rejector"):
        prediction, std = model.predict(X, return_std=True)
        return np.array(prediction, dtype=np.float64), np.asarray(std, dtype=np.float64)
    prediction = np.array(model.predict(X), dtype=np.float64)

    if isinstance(model, RandomForestRegressor | ExtraTreesRegressor):
        # The forest has just checked X, so its trees need not do so one by one.
        X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
        votes = (tree.predict(X, check_input=False) for tree in model.estimators_)
    elif isinstance(model, BaggingRegressor):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        members = zip(model.estimators_, model.estimators_features_, strict=True)
        votes = (member.predict(X[:, features]) for member, features in members)
    elif isinstance(model, VotingRegressor):
        votes = (member.predict(X) for member in model.estimators_)
    else:
        return prediction, None
    squares = sum((vote.reshape(prediction.shape) - prediction) ** 2 for vote in votes)
    return prediction, np.sqrt(squares / len(model.estimators_))
