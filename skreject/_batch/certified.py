"""A threshold with a guarantee on how often an answered row misses."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from skreject._batch.base import BatchRegressor
from skreject._batch.calibration.grouping import ColumnValues
from skreject._batch.calibration.rows import CalibrationRows, Request
from skreject._batch.calibration.rule import Calibration, PendingCalibration
from skreject._batch.certificate.independence import Layout, may_read_labels
from skreject._batch.certificate.miss_tests import Sample, certify, fewest_needed
from skreject._batch.estimate import HIGHEST, ORDINARY, Estimate
from skreject._batch.tools.arrays import Indices, renumber
from skreject._batch.wrapping import WrapperMixin, argument_for, check_model, seeded_clone
from skreject._columns import check_table, take_rows
from skreject._contract import (
    Assessment,
    Promise,
    RejectingRegressor,
    UnmetTargetWarning,
    fresh_fit,
)
from skreject._data import Floats, check_groups, check_labels
from skreject._explain import explain_through
from skreject._params import check_number, check_seed, raise_invalid
from skreject._storage import stage
from skreject._targets import Targets
from skreject._unwrap import Unwrapped, unwrap

ALLOWED = "an AbstainingRegressor or a SelectiveRegressor, wrapped or not"
# A refusal names the first of these rates that could have been certified.
ROUND_RATES = (
    0.001,
    0.002,
    0.005,
    0.01,
    0.02,
    0.03,
    0.05,
    0.075,
    0.1,
    0.15,
    0.2,
    0.25,
    0.3,
    0.4,
    0.5,
)
ORDERED = (
    "The rows depend on each other in their order, as those of a time series do, so later rows "
    "would miss more often than these. Nothing is certified, and every row is refused. For rows "
    "that arrive in time, use OnlineRejectingRegressor, or max_miss_rate in the wrapped estimator "
    "alone. If runs of rows belong together, pass them as groups. Shuffle the table only if new "
    "rows will be drawn at random from the same source."
)


@stage("batch.evidence")
class Evidence:
    """The latest calibration rows, in the units of `y`, and what is known of their origin."""

    rows: CalibrationRows
    grouped: bool  # whether the rows' clusters are the user's groups
    ordered: bool
    fresh: bool  # whether they came after `fit`, so that no step of a pipeline has seen them


class CertifiedRegressor(WrapperMixin, RejectingRegressor):
    """A regressor whose answers come with a guarantee.

    If the calibration rows and future rows are independent draws from one distribution, then with
    probability `confidence` over the calibration rows, an answered row misses with probability at
    most `max_miss_rate`. That holds for any model, any distribution and any number of rows; with
    too few, nothing is answered. Copies and near copies count once, and rows that depend on each
    other in their order get no certificate.

    With `groups`, it is the groups that must be independent draws, and the guarantee is for a row
    drawn at random from a new group.

    Parameters
    ----------
    estimator : estimator
        An `AbstainingRegressor` or a `SelectiveRegressor`, alone or inside scikit-learn's
        wrappers. It gives the predictions and their deviations; its own targets are not used. If
        it is a `FrozenEstimator`, all rows given to `fit` calibrate, and must be new to it.
    tolerance : float or list of float, default=None
        A row misses if the root of its loss is over this, in the units of `y`; a list limits each
        output. This or `relative_tolerance` must be given.
    relative_tolerance : float or list of float, default=None
        A row misses if an output's error is over this share of its label's size, plus `tolerance`.
    max_miss_rate : float in (0, 1), default=0.05
        The share of answered rows that may miss.
    confidence : float in (0, 1), default=0.9
        The probability that the certificate is true.
    calibration_size : float in (0, 1), default=0.3
        The share of distinct rows, or of groups, that `estimator` does not get to see.
    random_state : int, RandomState or None, default=None
        Seeds the draw of those, and any `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : estimator
        The wrapped model, fitted without the calibration rows.
    threshold_ : float
        The largest risk that is answered. A risk is the log of the expected loss over the mean
        loss, or with a list, a relative tolerance or a target transform, the log odds of a miss.
    targets_met_ : bool
        False if nothing could be certified; every row is then refused.
    coverage_ : float
        The share of the calibration rows that are answered.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The columns' names, if they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> from skreject import CertifiedRegressor, SelectiveRegressor
    >>> from skreject.datasets import make_hill
    >>> selective = SelectiveRegressor(HistGradientBoostingRegressor(max_iter=20))
    >>> model = CertifiedRegressor(selective, tolerance=15, random_state=0)
    >>> model.fit(*make_hill(2000, random_state=0)).targets_met_
    True
    >>> X, y = make_hill(5000, random_state=1)
    >>> missed = np.abs(y - model.predict(X)) > 15
    >>> bool(missed[~model.predict_abstain(X)].mean() < 0.05 < missed.mean())
    True
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        tolerance: float | list[float] | None = None,
        relative_tolerance: float | list[float] | None = None,
        max_miss_rate: float = 0.05,
        confidence: float = 0.9,
        calibration_size: float = 0.3,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.max_miss_rate = max_miss_rate
        self.confidence = confidence
        self.calibration_size = calibration_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the wrapped model on some rows, and certify a threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the wrapped model takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Finite labels.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, if new rows will come from new groups. Whole
            groups calibrate, and the wrapped model gets the labels of the others.

        Returns
        -------
        self : CertifiedRegressor
            The fitted estimator.
        """
        self._check_parameters()
        with fresh_fit(self):
            table = check_table(self, X, reset=True)
            labels = check_labels(y, len(table))
            Targets.of(self, labels[0].size)
            layout = _read_layout(table, labels, groups)
            in_blocks, held = False, layout.counted
            if isinstance(self.estimator, FrozenEstimator):
                self.estimator_ = self.estimator
            else:
                held = held[
                    ~np.isin(held, self._fit_on_some(table, labels, groups, layout.cluster))
                ]
                # The wrapped model has tested the order too, on more rows and closer ones.
                in_blocks = self._unwrap().estimator.cv_strategy_ == "blocks"
            self._label_median_ = np.median(labels[held], axis=0)
            rows, ordered = self._hold_out(table, labels, layout, held, suspected=in_blocks)
            self._certify(Evidence(rows, groups is not None, ordered, fresh=False))
        return self

    def _check_parameters(self) -> None:
        check_model(self.estimator)
        # A plain regressor is the likely mistake, and need not be fitted to find that out.
        inside = [self.estimator, *self.estimator.get_params().values()]
        if not any(isinstance(part, BatchRegressor | FrozenEstimator) for part in inside):
            raise_invalid("estimator", ALLOWED, self.estimator)
        for name in ("max_miss_rate", "confidence", "calibration_size"):
            check_number(name, getattr(self, name), 0, 1, "()")
        Targets.of(self)
        check_seed(self.random_state)

    def _fit_on_some(self, X: Any, y: Floats, groups: Any, cluster: Indices) -> Indices:
        """Fit `estimator_` on a random share of the clusters, and give its rows."""
        n_clusters, fewest = cluster.max() + 1, 1 if groups is None else 2
        if n_clusters <= fewest:
            got = "1 sample" if groups is None else f"{n_clusters} group(s), and 3 are the fewest"
            raise ValueError(f"Fitting and calibrating need different rows; got {got}.")
        # None draws a fresh seed, and leaves NumPy's global generator alone.
        fresh = self.random_state is None
        random = np.random.RandomState() if fresh else check_random_state(self.random_state)
        size = np.clip(round(self.calibration_size * n_clusters), 1, n_clusters - fewest)
        train = np.flatnonzero(np.isin(cluster, random.permutation(n_clusters)[size:]))
        seed = None if fresh else int(random.randint(2**31 - 1))
        model, params = seeded_clone(self.estimator, seed), {}
        if groups is not None and (name := _groups_argument(model)):
            params[name] = np.asarray(groups)[train]
        self.estimator_ = model.fit(take_rows(X, train), y[train], **params)
        return train

    def _calibrate(self, X: Any, y: Any, groups: Any = None) -> None:
        """Certify again, on fresh rows if given, else on the latest calibration rows."""
        check_is_fitted(self, "threshold_")
        self._check_parameters()
        if X is None:
            return self._certify(self._evidence_)
        if self._evidence_.grouped and groups is None:
            raise ValueError(
                "This certificate is for new groups, so calibrate needs the fresh rows' groups too."
            )
        table = check_table(self, X)
        labels = check_labels(y, len(table))
        layout = _read_layout(table, labels, groups)
        rows, ordered = self._hold_out(table, labels, layout, layout.counted)
        return self._certify(Evidence(rows, groups is not None, ordered, fresh=True))

    def _check_steps(self, steps: list[Any]) -> None:
        """Require that no step on the way to this estimator has seen its calibration labels."""
        check_is_fitted(self, "threshold_")
        for step in [] if self._evidence_.fresh else filter(may_read_labels, steps):
            raise ValueError(
                f"The {type(step).__name__} before this CertifiedRegressor may have learned from "
                "the labels of its calibration rows, which voids the certificate. Put the step "
                "inside: CertifiedRegressor(make_pipeline(step, estimator), ...). Or call "
                "skreject.calibrate(model, X, y) on fresh rows."
            )

    def _hold_out(
        self, X: Any, y: Floats, layout: Layout, held: Indices, *, suspected: bool = False
    ) -> tuple[CalibrationRows, bool]:
        """The rows `held` as calibration rows, and whether their order matters."""
        unwrapped, labels = self._unwrap(), y.reshape(len(y), -1)[held]
        inner = unwrapped.estimator
        if labels.shape[1] != inner.n_outputs_:
            raise ValueError(f"y must have {inner.n_outputs_} output(s); got shape {y.shape}.")
        encoded = inner._checked(unwrapped.transform(take_rows(X, held)))
        estimate = self._restate(unwrapped, inner._estimate(encoded))
        cluster, weight = renumber(layout.cluster[held]), np.ones(len(held))
        rows = CalibrationRows(estimate, estimate, labels, weight, cluster, ColumnValues({}, {}))
        return rows, layout.is_ordered(
            held, rows.errors / estimate.std, labels, suspected=suspected
        )

    def _certify(self, evidence: Evidence) -> None:
        rows, level = evidence.rows, 1 - self.confidence
        targets = Targets.of(self, rows.labels.shape[1])
        rows.require(Request(targets))
        with np.errstate(all="ignore"):
            rule, known = self._plan(targets, rows)
            risk = rule.risk(rows.out_of_fold)[0]
        missed = targets.misses(rows.labels, rows.out_of_fold.prediction)
        sample = Sample(risk, missed, rows.cluster if evidence.grouped else None)
        found = None if evidence.ordered else certify(known, sample, self.max_miss_rate, level)
        if found is None:
            # Warn first: where warnings are errors, the model must stay as it was.
            why = (
                ORDERED if evidence.ordered else _describe(known, sample, self.max_miss_rate, level)
            )
            warnings.warn(why, UnmetTargetWarning, stacklevel=3)
        self._set_threshold(evidence, rule, targets, -HIGHEST if found is None else found)

    def _plan(self, targets: Targets, tested: CalibrationRows) -> tuple[Calibration, Sample]:
        """The ranking, and how often it misses, from the wrapped model's own held-out rows."""
        unwrapped = self._unwrap()
        rows = unwrapped.estimator._rows_
        rows = replace(
            rows,
            out_of_fold=self._restate(unwrapped, rows.out_of_fold),
            as_new=self._restate(unwrapped, rows.as_new),
            labels=self._finite(unwrapped.inverse_y(rows.labels)),
        )
        # Otherwise the expected loss ranks the rows as their chance of a miss does.
        by_chance = targets.limits_each_output or bool(unwrapped.label_steps)
        by_chance &= rows.has_each_error and tested.has_each_error
        rule = Calibration.fit(rows, Request(_tolerances(targets), by_loss=not by_chance))
        missed = targets.misses(rows.labels, rows.out_of_fold.prediction)
        order = np.argsort(rule.risk(rows.out_of_fold)[0], kind="stable")
        return rule, Sample(np.sort(rule.risk(rows.as_new)[0]), missed[order])

    def _set_threshold(
        self, evidence: Evidence, rule: Calibration, targets: Targets, threshold: float
    ) -> None:
        rows, met = evidence.rows, threshold > -HIGHEST
        with np.errstate(all="ignore"):
            rule = rule.at_threshold(rows, targets, threshold, met)
            coverage = float(np.mean(rule.risk(rows.out_of_fold)[0] <= threshold))
            # Fresh rows may follow a drift, so they set the intervals and the chances too.
            fresh = Calibration.fit(rows, Request(_tolerances(targets))) if evidence.fresh else None
        self._calibration_, self._fresh_, self._evidence_ = rule, fresh, evidence
        self.threshold_, self.targets_met_, self.coverage_ = threshold, met, coverage

    def _unwrap(self) -> Unwrapped:
        unwrapped = unwrap(self.estimator_)
        if not isinstance(unwrapped.estimator, BatchRegressor):
            raise_invalid("estimator", ALLOWED, unwrapped.estimator)
        return unwrapped

    def _restate(self, unwrapped: Unwrapped, estimate: Estimate) -> Estimate:
        """The wrapped model's estimate in the units of `y`, on the way to which it can overflow."""
        if not unwrapped.label_steps:
            return estimate
        with np.errstate(all="ignore"):
            std = unwrapped.inverse_std(estimate.prediction, estimate.std)
            restated = replace(
                estimate, prediction=unwrapped.inverse_y(estimate.prediction), std=std
            )
        return restated.made_finite(self._label_median_, estimate.std)

    def _finite(self, values: Floats) -> Floats:
        fallback = np.reshape(self._label_median_, values.shape[1:])
        return np.where(np.isfinite(values), values, fallback)

    def _predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "threshold_")
        unwrapped = self._unwrap()
        inner = unwrapped.estimator.predict(unwrapped.transform(check_table(self, X)))
        with np.errstate(all="ignore"):
            return self._finite(unwrapped.inverse_y(inner))

    def _assess(self, X: ArrayLike, level: float | None = None) -> Assessment:
        check_is_fitted(self, "threshold_")
        X, unwrapped, fresh = check_table(self, X), self._unwrap(), self._fresh_
        inner = unwrapped.estimator
        encoded = inner._checked(unwrapped.transform(X))
        estimate = inner._estimate(encoded)
        said = unwrapped.restate(inner._decide(encoded, estimate, None if fresh else level), X)
        estimate, shape = self._restate(unwrapped, estimate), said.prediction.shape
        with np.errstate(all="ignore"):
            risk, chance = self._calibration_.risk(estimate)
            if fresh:
                chance = fresh.risk(estimate)[1]
            if fresh and level is not None:
                group = np.zeros(len(risk), np.intp)
                ends = fresh.errors.interval(estimate.prediction, estimate.std, group, level)
                said.lower, said.upper = (end.reshape(shape) for end in ends)
        return replace(
            said,
            prediction=estimate.prediction.reshape(shape),
            std=estimate.std.reshape(shape),
            score=self.threshold_ - risk,
            reason_code=estimate.reason,
            miss_probability=chance if fresh or inner._rows_.gives_intervals else None,
        )

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
        self._require_intervals()
        return super().predict_interval(X, level)

    def _require_intervals(self) -> None:
        check_is_fitted(self, "threshold_")
        if not self._fresh_:
            self._unwrap().estimator._require_intervals()

    def _explain(self, X: Any) -> Floats | None:
        check_is_fitted(self, "threshold_")
        X, unwrapped = check_table(self, X), self._unwrap()

        def rank(estimate: Estimate) -> Floats:
            return self._calibration_.risk(self._restate(unwrapped, estimate))[0]

        return explain_through(unwrapped, X, partial(unwrapped.estimator._explain, rank=rank))

    def _promise(self) -> Promise:
        check_is_fitted(self, "threshold_")
        return self._calibration_.promise(self._evidence_.rows)

    def _check_state(self) -> None:
        if isinstance(pending := vars(self).get("_calibration_"), PendingCalibration):
            rows, targets = self._evidence_.rows, pending.targets
            with np.errstate(all="ignore"):
                self._calibration_ = self._plan(targets, rows)[0].at_threshold(
                    rows, targets, self.threshold_, bool(self.targets_met_)
                )


def _read_layout(X: Any, y: Floats, groups: Any) -> Layout:
    codes = None if groups is None else check_groups(groups, len(y))
    return Layout.of(X, y.reshape(len(y), -1), codes)


def _groups_argument(model: Any) -> str | None:
    if not get_config()["enable_metadata_routing"]:
        return argument_for("groups", model)
    return "groups" if get_routing_for_object(model).consumes("fit", ["groups"]) else None


def _tolerances(targets: Targets) -> Targets:
    return replace(targets, max_miss_rate=None)


def _describe(known: Sample, sample: Sample, rate: float, level: float) -> str:
    """Why nothing was certified, and what could have been."""
    grouped = sample.group is not None
    draws = "groups" if grouped else "rows"
    among = "" if sample.group is None else f", in {sample.group.max() + 1} groups,"
    message = (
        f"Nothing could be certified, so every row is refused. {sample.missed.sum()} of "
        f"{len(sample.missed)} distinct calibration rows{among} miss the tolerance, and a "
        f"certificate takes at least {fewest_needed(rate, level, grouped=grouped)} answered "
        f"{draws} if none of them misses. Give more {draws}, or raise the tolerance or "
        "max_miss_rate."
    )
    if (strange := np.mean(sample.risk > ORDINARY)) > rate:
        message += (
            f" {strange:.0%} of the rows are unlike the training rows, and are never answered."
        )
    for other in ROUND_RATES:
        if other > rate and (threshold := certify(known, sample, other, level)) is not None:
            return (
                f"{message} These rows could have certified max_miss_rate={other:g}, with "
                f"{np.mean(sample.risk <= threshold):.0%} answered; confirm that on fresh rows."
            )
    return message
