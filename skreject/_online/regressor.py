"""The stream estimator."""

import copy
from math import nan
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skreject import rejectors
from skreject._contract import Assessment, RejectingRegressor, fresh_fit
from skreject._data import Floats, check_features, check_labels
from skreject._engine.limits import MAX_WAITING
from skreject._online.knn import WindowedKNeighborsRegressor
from skreject._online.shapes import as_columns
from skreject._params import check_number, check_targets, raise_invalid

# A call with more rows than this works on a copy, so that Ctrl-C leaves the model as it was.
LONG_CALL = 5000


class Decision(NamedTuple):
    """What a stream estimator said about some rows, before it knew their labels.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        A finite prediction for every row, abstained or not.
    score : ndarray of shape (n_samples,)
        The margin: higher is more trusted, and negative means abstain.
    abstain : ndarray of shape (n_samples,)
        True where the score is negative.
    row_id : ndarray of shape (n_samples,)
        Each row's position in the stream, from 0, which `learn` takes.
    """

    prediction: Floats
    score: Floats
    abstain: NDArray[np.bool_]
    row_id: NDArray[np.int64]


def make_rejector(rejector: Any) -> "rejectors.Rejector":
    """A fresh rejector, from a name or an instance."""
    if isinstance(rejector, rejectors.Rejector):
        return clone(rejector)
    named: dict[str, type[rejectors.Rejector]] = {
        "risk": rejectors.RiskRejector,
        "drift": rejectors.DriftRejector,
        "loop_data": rejectors.LoOPDataRejector,
        "loop_error": rejectors.LoOPErrorRejector,
        "baseline": rejectors.BaselineRejector,
    }
    if not (isinstance(rejector, str) and rejector in named):
        raise_invalid(
            "rejector", f"a Rejector instance or one of {', '.join(map(repr, named))}", rejector
        )
    return named[rejector]()


def _gives_std(model: "OnlineRejectingRegressor") -> bool:
    if not isinstance(make_rejector(model.rejector), rejectors.RiskRejector):
        raise AttributeError('predict_std needs rejector="risk"; this rule has no deviation.')
    return True


class OnlineRejectingRegressor(RejectingRegressor):
    """A regressor that learns from a stream, and abstains on the rows it is likely to get wrong.

    No decision uses a label that had not arrived, and the regressor learns rejected rows too. How
    the stream is cut into calls changes nothing. It abstains until 15 predictions have met their
    labels, on a row whose features are all missing, and where the model has diverged.

    The targets and `smoothing` may be changed at any row; the other parameters need a new `fit`.

    Parameters
    ----------
    estimator : regressor, default=None
        A `WindowedKNeighborsRegressor`, a scikit-learn regressor with `partial_fit`, or a river
        regressor or pipeline. It is cloned, and gets each feature's running mean in place of NaN.
        None blends nearest neighbours, a linear model and the latest labels.
    rejector : Rejector or str, default="risk"
        An instance from `skreject.rejectors`, or one of "risk", "drift", "loop_data",
        "loop_error" and "baseline".
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse, or with `max_rmse` the most that may be refused. 0 never
        abstains. With neither target, the rejector follows its own rule.
    max_rmse : float, default=None
        Refuse as few rows as it takes to hold the answered rows at this RMSE, in the units of `y`.
        Only labels can steer this.
    delay : int, default=0
        In `fit`, `partial_fit` and `partial_fit_predict`, a label arrives after this many further
        rows have been decided. Under 10,000.
    smoothing : float, default=0
        The half-life, in rows, of an average over the rejector's score, so that the decision
        seldom flips.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.
    n_outputs_ : int
        The number of outputs, once a label has been given.
    n_samples_seen_ : int
        The number of rows decided, which is also the next `row_id`.
    targets_met_ : bool
        Whether the latest 2,000 rows were at most 5 points over `max_abstention`, and about the
        latest 1,000 labels at most 5% and a standard error over `max_rmse`. False until there is
        something to go by.

    Examples
    --------
    >>> from skreject import OnlineRejectingRegressor
    >>> from skreject.datasets import make_chaotic_stream
    >>> X, y = make_chaotic_stream(random_state=0)
    >>> model = OnlineRejectingRegressor(max_abstention=0.3)
    >>> said = model.partial_fit_predict(X[:-1], y[:-1])
    >>> round(float(said.abstain.mean()), 1)
    0.3
    >>> live = model.decide(X[-1:])
    >>> model.learn(live.row_id, y[-1:]).n_samples_seen_
    6000
    """

    _stream_: Any
    _label_shape_: tuple[int, ...]

    def __init__(
        self,
        estimator: Any = None,
        rejector: Any = "risk",
        *,
        max_abstention: float | None = None,
        max_rmse: float | None = None,
        delay: int = 0,
        smoothing: float = 0,
    ) -> None:
        self.estimator = estimator
        self.rejector = rejector
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.delay = delay
        self.smoothing = smoothing

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and then do as `partial_fit` does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self : OnlineRejectingRegressor
            The fitted estimator.
        """
        with fresh_fit(self):
            return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Decide on each row in turn, and learn its label `delay` rows later.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self : OnlineRejectingRegressor
            The fitted estimator.
        """
        self.partial_fit_predict(X, y)
        return self

    def partial_fit_predict(self, X: ArrayLike, y: ArrayLike) -> Decision:
        """Do as `partial_fit` does, and return what was said about each row before its label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        decision : Decision
            Arrays `prediction`, `score`, `abstain` and `row_id`.
        """
        return self._advance(X, check_labels(y))

    def decide(self, X: ArrayLike) -> Decision:
        """Judge the next rows of the stream, and keep them until their labels come.

        Before any label has been given, the number of outputs is unknown, and the prediction is
        one zero per row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next rows in time order, with NaN for missing values.

        Returns
        -------
        decision : Decision
            Arrays `prediction`, `score`, `abstain` and `row_id`.
        """
        return self._advance(X, None)

    def learn(self, row_id: ArrayLike, y: ArrayLike) -> Self:
        """Take the labels of decided rows: late, in any order, or only some of them.

        Only the latest 10,000 rows wait for a label. An unknown, repeated or expired id raises a
        `ValueError`, and then none of the labels is learned.

        Parameters
        ----------
        row_id : int or array-like of shape (n_samples,)
            Ids that `decide` gave.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels. For a single id, the label may also come without the first axis.

        Returns
        -------
        self : OnlineRejectingRegressor
            The fitted estimator.
        """
        if "_stream_" not in vars(self):
            check_is_fitted(
                self, msg="Every row_id is unknown to this %(name)s: call decide first."
            )
        ids = np.asarray(row_id)
        if ids.dtype.kind not in "iu" or ids.ndim > 1 or not ids.size:
            raise_invalid(
                "row_id", "an integer or a non-empty sequence of integers from decide", row_id
            )
        if ids.size == 1 and y is not None:
            label = np.asarray(y)
            single = label.ndim == 0 or (label.ndim == 1 and label.size > 1)
            y = label[None] if single else label
        self._learn(ids.astype(np.int64, copy=False).ravel(), check_labels(y, ids.size))
        return self

    @available_if(_gives_std)
    def predict_std(self, X: ArrayLike) -> Floats:
        """Give the standard deviation of each prediction's error. Needs the "risk" rejector.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge, each as if it came next.

        Returns
        -------
        std : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Positive values in the units of `y`, shaped like `y`.
        """
        return super().predict_std(X)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows decided."""
        return self._stream_.ledger.n_rows

    @property
    def targets_met_(self) -> bool:
        """Whether the recent past meets the targets."""
        return self._stream_.targets_met(self._targets())

    def _assess(self, X: ArrayLike, level: float | None = None) -> Assessment:
        if "_stream_" not in vars(self):
            check_is_fitted(self)
        prediction, std, score = self._stream_.assess(check_features(self, X), self._targets())
        shape = (len(score), *self._label_shape_)
        return Assessment(
            prediction.reshape(shape), None if std is None else std.reshape(shape), score
        )

    def _advance(self, X: ArrayLike, labels: Floats | None) -> Decision:
        if "_stream_" in vars(self):
            first, prediction, score = self._continue(check_features(self, X), labels)
        else:
            with fresh_fit(self):
                first, prediction, score = self._continue(self._start(X, labels), labels)
        prediction = prediction if self._label_shape_ else prediction.ravel()
        return Decision(prediction, score, score < 0.0, np.arange(first, first + len(score)))

    def _learn(self, ids: NDArray[np.int64], labels: Floats) -> None:
        targets, stream = self._targets(), self._stream_for(labels)
        stream.learn(ids, as_columns(labels, stream.n_outputs), targets)
        self._keep(stream, labels, targets)

    def _start(self, X: ArrayLike, labels: Floats | None, keys: list[Any] | None = None) -> Floats:
        """Set up a new stream, and return the checked rows. `keys` name their columns to river."""
        self._checked_ = (self._parameters(), self._check_targets())
        check_number("delay", self.delay, 0, MAX_WAITING, "[)", integer=True)
        rows = check_features(self, X, reset=True)
        self._keys_ = keys or list(getattr(self, "feature_names_in_", range(rows.shape[1])))
        self._label_shape_ = ()
        self._stream_ = self._new_stream(1 if labels is None else labels[0].size)
        return rows

    def _continue(
        self, rows: Floats, labels: Floats | None, *, counted: bool = True
    ) -> tuple[int, Floats, Floats]:
        """Go on with checked rows. Return the first one's id, the predictions and the scores.

        Decisions that nobody gets to see are not `counted` toward the rate.
        """
        targets, stream, columns = self._targets(), self._stream_, None
        if labels is not None:
            stream = self._stream_for(labels)
            columns = as_columns(labels, stream.n_outputs)
            if len(labels) != len(rows):
                check_labels(labels, len(rows))
        first = stream.ledger.n_rows
        if len(rows) > LONG_CALL and first and stream.model.cheap_to_copy:
            stream = copy.deepcopy(stream)
        prediction, score = stream.advance(
            rows, columns, targets if counted else (nan, *targets[1:])
        )
        self._keep(stream, labels, targets)
        return first, prediction, score

    def _stream_for(self, labels: Floats) -> Any:
        """The stream, made anew if `decide` came first and guessed the wrong number of outputs."""
        if "n_outputs_" in vars(self) or labels[0].size == self._stream_.n_outputs:
            return self._stream_
        stream = self._new_stream(labels[0].size)
        stream.ledger.take_over(self._stream_.ledger)
        return stream

    def _keep(self, stream: Any, labels: Floats | None, targets: tuple[float, ...]) -> None:
        """Record what a call has changed, once it has succeeded."""
        self._stream_ = stream
        if targets is not self._checked_[1]:
            self._checked_ = (self._parameters(), targets)
        if labels is not None and "n_outputs_" not in vars(self):
            self.n_outputs_, self._label_shape_ = stream.n_outputs, labels.shape[1:]

    def _new_stream(self, n_outputs: int) -> Any:
        from skreject._engine.blend import Blend
        from skreject._engine.stream import Stream
        from skreject._engine.wrapped import wrap

        d = self.n_features_in_
        rule = make_rejector(self.rejector)._stage(d, n_outputs)
        if self.estimator is None:
            model: Any = Blend(d, n_outputs)
        elif type(self.estimator) is WindowedKNeighborsRegressor:
            model = self.estimator._stage(d, n_outputs)
        else:
            model = wrap(self.estimator, self._keys_, n_outputs)
        return Stream(model, rule, d, n_outputs, int(self.delay))

    def _parameters(self) -> tuple[Any, ...]:
        fixed = (self.estimator, self.rejector, self.delay)
        return (*fixed, self.max_abstention, self.max_rmse, self.smoothing)

    def _targets(self) -> tuple[float, ...]:
        """The targets as the gate takes them, checked again only if a parameter has changed."""
        before, targets = self._checked_
        now = self._parameters()
        if all(map(is_, now, before)):
            return targets
        for name, old, new in zip(("estimator", "rejector", "delay"), before, now, strict=False):
            if new is not old and new != old:
                raise ValueError(
                    f"{name} was {old!r} when this stream began, and cannot change to {new!r} "
                    "within it. Call fit to start a new stream."
                )
        return self._check_targets()

    def _check_targets(self) -> tuple[float, ...]:
        check_targets(self.max_abstention, self.max_rmse)
        check_number("smoothing", self.smoothing, 0, MAX_WAITING)
        share = nan if self.max_abstention is None else float(self.max_abstention)
        # No loss can exceed the upper bound, and the square of either is still a number.
        rmse = nan if self.max_rmse is None else min(max(float(self.max_rmse), 1e-150), 1e150)
        return share, rmse**2, float(self.smoothing)
