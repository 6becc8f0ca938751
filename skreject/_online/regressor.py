"""The stream estimator."""

from collections.abc import Mapping
from math import inf
from operator import is_
from threading import RLock
from typing import Any, Self
from weakref import finalize

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skreject import rejectors
from skreject._contract import (
    DEFAULT_LOSS_RATIO,
    Assessment,
    Promise,
    RejectingRegressor,
    fresh_fit,
)
from skreject._data import Floats, check_labels
from skreject._online.decision import Decision, make_assessment
from skreject._online.journal import Journal
from skreject._online.limits import MAX_WAITING
from skreject._online.shapes import as_columns, check_one_label
from skreject._online.table import TableReader, as_dict_rows
from skreject._params import check_number, raise_invalid
from skreject._storage import raise_damaged
from skreject._targets import Targets

Rows = ArrayLike | Mapping[Any, Any] | list[dict[Any, Any]]

# Each model's lock, by its id. It is no attribute, since it is neither a parameter nor learned.
_LOCKS: dict[int, Any] = {}

_ID_TYPE = np.dtype(np.int64)
# Comparing with an array saves NumPy from making one of the number each time.
_ZERO = np.zeros(())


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


class OnlineRejectingRegressor(RejectingRegressor):
    """A regressor that learns from a stream, and abstains on the rows it is likely to get wrong.

    No decision uses a label that had not arrived, and the regressor learns rejected rows too. How
    the stream is cut into calls changes nothing. It abstains until 15 predictions have met their
    labels, on a row whose features are all missing, and where the model has diverged.

    Rows may be arrays, data frames or dicts, with numbers, categories and dates. A call that fails
    leaves the model as it was, and threads may share one model. The targets, `smoothing` and a
    `RiskRejector`'s `ratio` may be changed at any row; the other parameters need a new `fit`.

    Parameters
    ----------
    estimator : regressor, default=None
        A `WindowedKNeighborsRegressor`, a scikit-learn regressor with `partial_fit`, or a river
        regressor or pipeline. It is cloned, and gets each feature's running mean in place of NaN.
        None stacks nearest neighbours, a linear model and a small network, on the features, the
        latest labels and those of earlier cycles.
    rejector : Rejector or str, default="risk"
        An instance from `skreject.rejectors`, or one of "risk", "drift", "loop_data",
        "loop_error" and "baseline".
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse, or with a target for the error the most that may be refused.
        0 never abstains. With no target, the rejector follows its own rule.
    max_rmse : float or list of float, default=None
        Refuse as few rows as it takes to hold the answered rows at this RMSE, in the units of `y`.
        A list gives each output its own limit. Only labels can steer this.
    tolerance : float or list of float, default=None
        A row misses if the root of its loss is over this, or with a list, if any output's error
        is. Rows are then ranked by their chance of a miss, and with no other target those more
        likely to miss than not are refused.
    relative_tolerance : float or list of float, default=None
        A row misses if any output's error is over this share of its label. With `tolerance`, the
        two allowances add.
    max_miss_rate : float in (0, 1), default=None
        Refuse as few rows as it takes to hold the share of misses among the answers at this. It
        needs a tolerance, and excludes `max_rmse`.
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
        Whether the latest 2,000 decisions were at most 5 points over `max_abstention`, and the
        answers whose labels came meanwhile at most 5% over `max_rmse`, or a tenth over
        `max_miss_rate`. A target for the error is not met on fewer than 20 such labels.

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

    _journal_: Journal
    _label_shape_: tuple[int, ...]

    def __init__(
        self,
        estimator: Any = None,
        rejector: Any = "risk",
        *,
        max_abstention: float | None = None,
        max_rmse: float | list[float] | None = None,
        tolerance: float | list[float] | None = None,
        relative_tolerance: float | list[float] | None = None,
        max_miss_rate: float | None = None,
        delay: int = 0,
        smoothing: float = 0,
    ) -> None:
        self.estimator = estimator
        self.rejector = rejector
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.max_miss_rate = max_miss_rate
        self.delay = delay
        self.smoothing = smoothing

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Forget everything, and then do as `partial_fit` does.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), dict or list of dicts
            Rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self : OnlineRejectingRegressor
            The fitted estimator.
        """
        with self._lock(), fresh_fit(self):
            return self.partial_fit(X, y)

    def partial_fit(self, X: Rows, y: ArrayLike) -> Self:
        """Decide on each row in turn, and learn its label `delay` rows later.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), dict or list of dicts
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

    def partial_fit_predict(self, X: Rows, y: ArrayLike) -> Decision:
        """Do as `partial_fit` does, and return what was said about each row before its label.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), dict or list of dicts
            The next rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        decision : Decision
            The prediction, interval, score, reason and id of each row.
        """
        one_row = isinstance(X, Mapping) and as_dict_rows(X)
        return self._advance(X, check_one_label(y) if one_row else check_labels(y))

    def decide(self, X: Rows) -> Decision:
        """Judge the next rows of the stream, and keep them until their labels come.

        Before any label has been given, the number of outputs is unknown, and the prediction is
        one zero per row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), dict or list of dicts
            The next rows in time order, with NaN for missing values.

        Returns
        -------
        decision : Decision
            The prediction, interval, score, reason and id of each row.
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
        ids = np.array(row_id, ndmin=1)
        if ids.dtype is not _ID_TYPE or ids.shape != (1,):
            if ids.dtype.kind not in "iu" or ids.ndim > 1 or not ids.size:
                allowed = "an integer or a non-empty sequence of integers from decide"
                raise_invalid("row_id", allowed, row_id)
            ids = ids.astype(_ID_TYPE)
        labels = check_one_label(y) if len(ids) == 1 else check_labels(y, len(ids))
        with self._lock():
            if "_journal_" not in self.__dict__:
                message = "Every row_id is unknown to this %(name)s: call decide first."
                check_is_fitted(self, msg=message)
            self._learn(ids, labels)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        # A live loop cannot afford to compare every parameter on every row.
        if not name.endswith("_"):
            self.__dict__.pop("_aimed_", None)
        super().__setattr__(name, value)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that cannot change within a stream raise at its next call.

        Parameters
        ----------
        **params
            As for any scikit-learn estimator.

        Returns
        -------
        self : OnlineRejectingRegressor
            This estimator.
        """
        # A nested parameter changes its object in place, which `_aim` would not notice.
        self.__dict__.pop("_aimed_", None)
        return super().set_params(**params)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows decided."""
        with self._lock():
            return self._journal_.stream.n_rows

    @property
    def targets_met_(self) -> bool:
        """Whether the recent past meets the targets."""
        return self._promise().targets_met

    def _promise(self) -> Promise:
        with self._lock():
            check_is_fitted(self)
            self._aim()
            stream = self._journal_.stream
            return stream.decider.outcomes.summarise(stream.aims[0])

    def _assess(self, X: Rows, level: float | None = None) -> Assessment:
        with self._lock():
            stream, raw = self._what_if(X)
            prediction, score, details = stream.assess(raw, level or 0.0)
            prediction = prediction.reshape(len(score), *self._label_shape_)
            return make_assessment(prediction, score, details, *self._columns_, level is not None)

    def _explain(self, X: Rows) -> Floats:
        with self._lock():
            stream, raw = self._what_if(X)
            return stream.explain(raw)

    def _what_if(self, X: Rows) -> tuple[Any, Floats]:
        if "_journal_" not in vars(self):
            check_is_fitted(self)
        stream = self._journal_.stream
        raw, reader = stream.reader.read(self, X)
        if reader is not stream.reader:
            # The model knows nothing of a column that has always been empty.
            raw[:, np.not_equal(reader.codes, stream.reader.codes)] = np.nan
        self._aim()
        return stream, raw

    def _advance(self, X: Rows, labels: Floats | None) -> Decision:
        with self._lock():
            if "_journal_" in self.__dict__:
                raw, reader = self._journal_.stream.reader.read(self, X)
                first, (prediction, score, details) = self._continue(raw, reader, labels)
            else:
                with fresh_fit(self):
                    raw, reader = TableReader.of(self, X)
                    self._start(reader, labels)
                    first, (prediction, score, details) = self._continue(raw, reader, labels)
            prediction = prediction if self._label_shape_ else prediction.ravel()
            row_id = np.arange(first, first + len(score))
            decision = tuple.__new__(Decision, (prediction, score, score < _ZERO, row_id))
            decision._details = details, self._columns_
            return decision

    def _start(self, reader: TableReader, labels: Floats | None) -> None:
        """Set up a new stream."""
        check_number("delay", self.delay, 0, MAX_WAITING, "[)", integer=True)
        # Until a label comes, only a list among the targets tells the number of outputs.
        lists = [limit for limit in vars(Targets.of(self)).values() if isinstance(limit, tuple)]
        n_outputs = labels[0].size if labels is not None else len(lists[0]) if lists else 1
        self._journal_ = Journal(self._new_stream(reader, n_outputs))
        self._label_shape_ = (n_outputs,) if n_outputs > 1 else ()
        self._columns_ = reader.feature_columns, reader.names
        self._fixed_ = self._fixed_parameters()

    def _continue(self, raw: Floats, reader: TableReader, labels: Floats | None) -> tuple[int, Any]:
        """Go on with rows that have been read. Return the first one's id, and what was said."""
        self._aim()
        journal, columns = self._journal_, None
        if labels is not None:
            if len(labels) != len(raw):
                check_labels(labels, len(raw))
            journal = self._journal_for(labels)
            columns = as_columns(labels, journal.stream.n_outputs)
        stream = journal.stream
        first = stream.n_rows
        if reader is stream.reader:
            said = journal.call("advance", raw, columns)
        else:
            said = journal.call("advance_with", reader, raw, columns)
        if labels is not None and "n_outputs_" not in vars(self):
            self._fix_outputs(journal, labels)
        return first, said

    def _learn(self, ids: NDArray[np.int64], labels: Floats) -> None:
        self._aim()
        if "n_outputs_" in self.__dict__:
            return self._journal_.call("learn", ids, as_columns(labels, self.n_outputs_))
        journal = self._journal_for(labels)
        journal.call("learn", ids, as_columns(labels, journal.stream.n_outputs))
        self._fix_outputs(journal, labels)

    def _journal_for(self, labels: Floats) -> Journal:
        """The stream, made anew if `decide` came first and guessed the wrong number of outputs."""
        if "n_outputs_" in vars(self) or labels[0].size == self._journal_.stream.n_outputs:
            return self._journal_
        stream = self._new_stream(self._journal_.stream.reader, labels[0].size)
        stream.take_over(self._journal_.stream)
        return Journal(stream)

    def _fix_outputs(self, journal: Journal, labels: Floats) -> None:
        self._journal_, self.n_outputs_ = journal, journal.stream.n_outputs
        self._label_shape_ = labels.shape[1:]

    def _new_stream(self, reader: TableReader, n_outputs: int) -> Any:
        # These load numba, which `import skreject` does not.
        from skreject._online.engine.regressors import make_regressor
        from skreject._online.engine.sizes import SIZES
        from skreject._online.engine.stream import Stream

        aims, keys = self._aims(n_outputs), reader.feature_names()
        rule = make_rejector(self.rejector)._start(len(keys))
        regressor = make_regressor(self.estimator, keys, n_outputs, SIZES)
        stream = Stream(reader, regressor, rule, n_outputs, int(self.delay), SIZES)
        stream.aim(*aims)
        return stream

    def _aims(self, n_outputs: int) -> tuple[Targets, float, float]:
        """The checked parameters that may change within a stream."""
        check_number("smoothing", self.smoothing, 0, MAX_WAITING)
        ratio = DEFAULT_LOSS_RATIO
        if isinstance(self.rejector, rejectors.RiskRejector):
            check_number("ratio", ratio := self.rejector.ratio, 0, inf, "()")
        return Targets.of(self, n_outputs), float(self.smoothing), float(ratio)

    def _fixed_parameters(self) -> dict[str, Any]:
        """The others, with each scikit-learn estimator among them named by its class."""
        rule = self.rejector
        rule = rule if isinstance(rule, rejectors.Rejector) else make_rejector(rule)
        found = {"estimator": self.estimator, "rejector": rule, "delay": self.delay}
        for name, value in list(found.items()):
            if hasattr(value, "get_params"):
                found |= {f"{name}__{key}": own for key, own in value.get_params().items()}
        if isinstance(rule, rejectors.RiskRejector):
            found.pop("rejector__ratio", None)
        return {n: type(v).__name__ if hasattr(v, "get_params") else v for n, v in found.items()}

    def _aim(self) -> None:
        """Pass on the parameters that have changed since the last call, or say that they cannot."""
        # A rejector's own attributes can be set without this estimator's knowledge.
        rule, before = self.rejector, self.__dict__.get("_aimed_")
        now = () if type(rule) is str else tuple(getattr(rule, "__dict__", {}).values())
        if now is before or (before is not None and all(map(is_, now, before))):
            return
        stream, fixed = self._journal_.stream, self._fixed_parameters()
        for name, old in self._fixed_.items():
            new = fixed.get(name)
            if new is not old and repr(new) != repr(old) and not (name == "delay" and new == old):
                raise ValueError(
                    f"{name} was {old!r} when this stream began, and cannot change to {new!r} "
                    "within it. Call fit to start a new stream."
                )
        if (aims := self._aims(stream.n_outputs)) != stream.aims:
            self._journal_.call("aim", *aims)
        self._aimed_ = now

    def _lock(self) -> Any:
        lock = _LOCKS.get(id(self))
        if lock is None:
            # Of two first calls, `setdefault` lets one win.
            lock = _LOCKS.setdefault(id(self), RLock())
            finalize(self, _LOCKS.pop, id(self), None)
        return lock

    def __getstate__(self) -> dict[str, Any]:
        with self._lock():
            state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_aimed_"}

    def _check_state(self) -> None:
        if "_journal_" in vars(self):
            stream = self._journal_.stream
            m = getattr(self, "n_outputs_", stream.n_outputs)
            if (self.n_features_in_, m) != (len(stream.reader.names), stream.n_outputs):
                raise_damaged("the stream", "does not fit the numbers of features and outputs")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
