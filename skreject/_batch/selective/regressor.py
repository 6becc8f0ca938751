"""The estimator that gives any regressor a reject option."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skreject._batch.base import BatchRegressor, Estimate, HeldOut, to_risk
from skreject._batch.domain import Domain
from skreject._batch.rows import Indices, chunks, deal
from skreject._batch.selective.folds import Folds, check_splitter, make_folds
from skreject._batch.selective.nearby import Memory, Neighbors, Scale
from skreject._batch.selective.risk import RiskModel
from skreject._batch.selective.table import (
    Encoded,
    Encoder,
    check_table,
    read_columns,
    take_rows,
)
from skreject._batch.selective.wrapped import (
    Opinion,
    WrapperMixin,
    check_model,
    consult,
    fit_model,
    seeded_clone,
    weight_argument,
)
from skreject._contract import fresh_fit
from skreject._curve import row_loss
from skreject._data import LARGEST_VALUE, Floats, check_groups, check_labels, check_weights
from skreject._params import check_flag, check_number, check_seed, raise_invalid

CHUNK_ROWS = 16_384


class SelectiveRegressor(WrapperMixin, BatchRegressor):
    """Any regressor or pipeline, with a reject option.

    The predictions are the wrapped model's own. Its out-of-fold errors teach a second model the
    expected loss of a row, from the inputs, the prediction, the nearest training rows and any
    spread that the model offers: that of a forest, of bagging or voting, or `return_std`.

    Parameters
    ----------
    estimator : regressor
        It is cloned, and fitted once per fold and once on all rows. It gets a data frame as it
        came, text columns and missing values included. A `FrozenEstimator` is not fitted again;
        then give `fit` rows that it has not seen.
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse; with `max_rmse`, the most to refuse. With neither target, a
        row is refused if its expected loss is over twice the mean loss.
    max_rmse : float, default=None
        Refuse as few rows as it takes to bring the RMSE of the others down to this.
    cv : int, splitter or iterable of splits, default=5
        An integer gives that many shuffled folds, of whole groups if `fit` gets `groups`. Use
        `TimeSeriesSplit` for rows in time order.
    refuse_outside : bool, default=True
        Refuse a row that lies clearly outside the range of a numeric column, or has an unknown
        category in a column where new ones were rare.
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the risk model, and any `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : regressor
        The wrapped model, fitted on all rows.
    threshold_ : float
        Rows are refused where the log of the expected loss over the mean loss is above this.
    targets_met_ : bool
        False if `max_rmse` was out of reach.
    n_outputs_ : int
        The number of outputs.
    n_features_in_ : int
        The number of columns; not set for a plain list of documents.
    feature_names_in_ : ndarray of str
        The columns' names, if they had any.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> from skreject import SelectiveRegressor
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(
    ...     HistGradientBoostingRegressor(max_iter=30), max_abstention=0.3, random_state=0
    ... ).fit(*make_hill(1000, random_state=0))
    >>> X, y, truth = make_hill(1000, return_truth=True, random_state=1)
    >>> bool(model.predict_abstain(X)[truth.outlier].mean() > 0.9)
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        max_abstention: float | None = None,
        max_rmse: float | None = None,
        cv: Any = 5,
        refuse_outside: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.cv = cv
        self.refuse_outside = refuse_outside
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, learn where it errs, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the wrapped model takes, but not sparse.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Finite labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the wrapped model, or a pipeline's last step, and for the reject option.
            If the model takes none, this is an error. Rows without weight are dropped.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, if new rows will come from new groups.

        Returns
        -------
        self : SelectiveRegressor
            The fitted estimator.
        """
        self._check_parameters()
        with fresh_fit(self):
            X = check_table(self, X, reset=True)
            y = check_labels(y, len(X))
            weight = check_weights(sample_weight, len(y))
            codes = None if groups is None else check_groups(groups, len(y))
            frozen = isinstance(self.estimator, FrozenEstimator)
            weighted = sample_weight is not None and not frozen
            argument = weight_argument(self.estimator) if weighted else None

            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            rng = np.random.default_rng(seed)
            kept = np.flatnonzero(weight)
            folds = make_folds(None if frozen else self.cv, X, y, kept, codes, rng)
            if len(kept) < len(y):
                X, y, weight = take_rows(X, kept), y[kept], weight[kept]
            self._describe_labels(y, weight)
            y = y.reshape(len(y), -1).copy()
            columns = read_columns(X)
            self._encoder_ = Encoder.fit(columns)
            table = self._encoder_.encode(columns)

            if frozen:
                self.estimator_ = self.estimator
                opinions = [self._consult(take_rows(X, folds.splits[0][1]))]
            else:
                model = seeded_clone(self.estimator, None if self.random_state is None else seed)
                params = {argument: weight} if argument else {}
                try:
                    opinions = self._fit_models(model, X, y, params, folds)
                except ValueError as error:
                    if self._encoder_.texts:
                        names = [columns[j].name for j in self._encoder_.texts]
                        error.add_note(f"The wrapped model got text in the columns {names}.")
                    raise
            opinion = Opinion(*map(np.concatenate, zip(*opinions, strict=True)))
            with np.errstate(all="ignore"):
                held_out = self._fit_risk(table, y, weight, opinion, folds, rng)
            self._set_threshold(held_out)
        return self

    def _check_parameters(self) -> None:
        check_model(self.estimator)
        self._check_targets()
        check_splitter(self.cv)
        check_flag("refuse_outside", self.refuse_outside)
        check_number("n_jobs", self.n_jobs, integer=True, also=[None])
        if self.n_jobs == 0:
            raise_invalid("n_jobs", "an integer other than 0, or None", 0)
        check_seed(self.random_state)

    def _fit_models(
        self, model: Any, X: Any, y: Floats, params: dict[str, Floats], folds: Folds
    ) -> list[Opinion]:
        """Fit `estimator_`, and give each fold's opinion of its test rows."""
        self.estimator_, *opinions = Parallel(n_jobs=self.n_jobs)(
            delayed(_fit_fold)(model, X, y, params, train, test)
            for train, test in [(np.arange(len(y)), None), *folds.splits]
        )
        return opinions

    def _fit_risk(
        self,
        table: Encoded,
        y: Floats,
        weight: Floats,
        opinion: Opinion,
        folds: Folds,
        rng: np.random.Generator,
    ) -> HeldOut:
        """Learn the expected loss, and judge the held-out rows as if they were new."""
        rows = np.concatenate([test for _, test in folds.splits])
        sound = np.abs(opinion.prediction) <= LARGEST_VALUE
        opinion = opinion._replace(
            prediction=np.where(sound, opinion.prediction, self._label_mean_)
        )

        self._scale_ = Scale.fit(table.features)
        features = self._scale_.apply(table.features)
        self._memory_ = Memory.fit(features, y, rng)
        in_fold = in_all = self._memory_.apart(rows, folds.unit, rng)
        splits = folds.splits
        if isinstance(self.estimator, FrozenEstimator):
            # Its training rows are unknown, so these rows stand in for them.
            part = deal(rng, folds.unit, 5)
            splits = [(np.flatnonzero(part != k), rows[part[rows] == k]) for k in np.unique(part)]
        else:
            found = [self._memory_.among(train, test) for train, test in splits]
            in_fold = Neighbors(*map(np.concatenate, zip(*found, strict=True)))
        self._risk_, log_loss = RiskModel.fit(
            features[rows], opinion, rows, in_fold, in_all, y, weight, folds.unit, rng
        )

        strangeness = np.zeros(len(y))
        self._domain_ = Domain.fit(table.ranged) if self.refuse_outside else None
        for train, test in splits if self.refuse_outside else []:
            strangeness[test] = Domain.fit(table.ranged, train).strangeness(table.ranged[test])
        risk = to_risk(np.where(sound.all(axis=1), log_loss, np.nan), strangeness[rows])
        return HeldOut(risk, row_loss(y[rows], opinion.prediction), weight[rows])

    def _consult(self, X: Any) -> Opinion:
        opinion = consult(self.estimator_, X)
        if opinion.prediction.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y must have the {opinion.prediction.shape[1]} output(s) that the wrapped model "
                f"predicts; got {self.n_outputs_}."
            )
        return opinion

    def _predict(self, X: Any) -> Floats:
        check_is_fitted(self, "threshold_")
        X = check_table(self, X)
        # The risk model is not needed, but bad rows must raise here as they do there.
        self._encoder_.encode(read_columns(X))
        with np.errstate(all="ignore"):
            prediction = np.asarray(self.estimator_.predict(X), dtype=np.float64)
        return self._as_labels(prediction.reshape(len(X), -1))

    def _estimate(self, X: Any) -> Estimate:
        X = check_table(self, X)
        table = self._encoder_.encode(read_columns(X))
        opinion = self._consult(X)
        log_loss, std = np.empty(len(X)), np.empty(opinion.prediction.shape)
        strangeness = np.zeros(len(X))
        for rows in chunks(len(X), CHUNK_ROWS):
            features = self._scale_.apply(table.features[rows])
            some = Opinion(opinion.prediction[rows], opinion.spread[rows])
            log_loss[rows], std[rows] = self._risk_.estimate(
                features, some, self._memory_.near(features)
            )
            if self._domain_ is not None:
                outside = self._domain_.strangeness(table.ranged[rows])
                strangeness[rows] = np.maximum(outside, table.unknown[rows])
        log_loss[~np.isfinite(opinion.spread)] = np.nan
        return Estimate(opinion.prediction, std, log_loss, strangeness)


def _fit_fold(
    model: Any, X: Any, y: Floats, params: dict[str, Floats], train: Indices, test: Indices | None
) -> Any:
    """The model fitted on `train`, or only its opinion of `test`, which is much smaller to keep."""
    params = {name: values[train] for name, values in params.items()}
    model = fit_model(model, take_rows(X, train), y[train], params)
    return model if test is None else consult(model, take_rows(X, test))
