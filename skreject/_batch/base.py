"""What the batch estimators share: the way from `fit` and from new rows to the pipeline."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skreject._batch.calibration.grouping import ColumnValues
from skreject._batch.calibration.rows import CalibrationRows, Request
from skreject._batch.calibration.rule import Calibration, PendingCalibration
from skreject._batch.estimate import Estimate
from skreject._batch.folds.distinct import merge_rows
from skreject._batch.pipeline import fit_pipeline
from skreject._batch.recipe import Recipe
from skreject._batch.tools.arrays import Indices
from skreject._columns import check_table
from skreject._contract import Assessment, Promise, RejectingRegressor, UnmetTargetWarning
from skreject._data import Floats, check_groups, check_labels, check_weights
from skreject._params import raise_invalid
from skreject._targets import Targets


class BatchRegressor(RejectingRegressor):
    """A regressor that abstains where its risk is over a threshold.

    A subclass checks its parameters, and hands `_fit` a `Recipe`.
    """

    # Groups that a search splits by must reach the estimator too, or its own folds would leak.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    per_group: Any
    random_state: Any

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Any, Floats, Floats, Indices | None]:
        """Check the arguments of `fit`, and record the shapes of `X` and `y`."""
        X = check_table(self, X, reset=True)
        labels = check_labels(y, len(X))
        weight = check_weights(sample_weight, len(X))
        codes = None if groups is None else check_groups(groups, len(X))
        if codes is not None and not np.ptp(codes[weight > 0]):
            raise ValueError("groups must hold at least 2 groups that have weight; got 1 group.")
        self._label_shape_ = labels.shape[1:]
        self.n_outputs_ = labels[0].size
        self._request()
        return X, labels.reshape(len(X), -1), weight, codes

    def _draw_seed(self) -> int:
        # None draws a fresh seed, and leaves NumPy's global generator alone.
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**31 - 1))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit(
        self, recipe: Recipe, data: tuple[Any, Floats, Floats, Indices | None], seed: int
    ) -> None:
        """Run the pipeline on what `_check_data` gave, and calibrate."""
        fitted = fit_pipeline(recipe, *data, np.random.default_rng(seed))
        self._model_, self._explainer_ = fitted.model, fitted.explainer
        self.cv_strategy_, self.cv_reason_ = fitted.folds.strategy, fitted.folds.reason
        rows = fitted.calibration_rows
        # A model without neighbours keeps no features of its training rows.
        if not recipe.n_neighbors:
            rows = replace(rows, columns=rows.columns.only(self._request().per_group))
        self._set_calibration(rows)

    def _check_targets(self) -> None:
        """Check what can be checked of the targets without data."""
        Targets.of(self)
        if isinstance(self.per_group, bool) or not isinstance(
            self.per_group, str | Integral | None
        ):
            raise_invalid("per_group", "a column's name or position, or None", self.per_group)

    def _request(self) -> Request:
        """The present targets, checked against the data of `fit`."""
        self._check_targets()
        names, column = list(getattr(self, "feature_names_in_", [])), self.per_group
        if column in names:
            column = names.index(column)
        elif column is not None and column not in range(getattr(self, "n_features_in_", 1)):
            raise_invalid("per_group", "the name or the position of a column of X, or None", column)
        return Request(Targets.of(self, self.n_outputs_), None if column is None else int(column))

    def _calibrate(self, X: Any, y: Any, groups: Any = None) -> None:
        """Calibrate again, on fresh rows if given, else on the latest calibration rows."""
        check_is_fitted(self, "threshold_")
        self._request()
        self._set_calibration(self._rows_ if X is None else self._fresh_rows(X, y, groups))

    def _fresh_rows(self, X: Any, y: Any, groups: Any) -> CalibrationRows:
        X = check_table(self, X)
        labels = check_labels(y, len(X))
        if labels[0].size != self.n_outputs_:
            raise ValueError(f"y must have {self.n_outputs_} output(s); got shape {labels.shape}.")
        labels, features = labels.reshape(len(X), -1), self._model_.encoder.encode(X)
        codes = None if groups is None else check_groups(groups, len(X))
        distinct = merge_rows(features, labels, np.ones(len(X)), codes)
        cluster = distinct.point if codes is None else codes[distinct.source]
        estimate = self._estimate(X).take(distinct.source)
        columns = ColumnValues.of(self._model_.encoder, features[distinct.source])
        labels = labels[distinct.source]
        return CalibrationRows(estimate, estimate, labels, distinct.weight, cluster, columns)

    def _set_calibration(self, rows: CalibrationRows) -> None:
        request = self._request()
        rows.require(request)
        with np.errstate(all="ignore"):
            calibration = Calibration.fit(rows, request)
        if not calibration.met:
            # Warn first: where warnings are errors, the model must stay as it was.
            warnings.warn(_describe_unmet(request, calibration), UnmetTargetWarning, stacklevel=4)
        self._rows_, self._calibration_ = rows, calibration
        self.threshold_, self.targets_met_ = float(calibration.thresholds[0]), calibration.met

    def _estimate(self, X: Any) -> Estimate:
        """Run the model on a checked table."""
        with np.errstate(all="ignore"):
            return self._model_.estimate(X)

    def _checked(self, X: Any) -> Any:
        if "threshold_" not in vars(self):
            check_is_fitted(self, "threshold_")
        return check_table(self, X)

    def _predict(self, X: Any) -> Floats:
        X = self._checked(X)
        with np.errstate(all="ignore"):
            return self._model_.predict(X).reshape(-1, *self._label_shape_)

    def _assess(self, X: Any, level: float | None = None) -> Assessment:
        X = self._checked(X)
        return self._decide(X, self._estimate(X), level)

    def _decide(self, X: Any, estimate: Estimate, level: float | None) -> Assessment:
        """Apply the calibration to the estimate of a checked table."""
        rule, group = self._calibration_, np.zeros(len(estimate), np.intp)
        if rule.groups:
            group = rule.groups.of(self._model_.encoder.encode_column(X, rule.groups.column))
        shape, lower, upper = (len(estimate), *self._label_shape_), None, None
        with np.errstate(all="ignore"):
            risk, chance = rule.risk(estimate)
            if level is not None and self._rows_.gives_intervals:
                interval = rule.errors.interval(estimate.prediction, estimate.std, group, level)
                lower, upper = (end.reshape(shape) for end in interval)
        return Assessment(
            estimate.prediction.reshape(shape),
            estimate.std.reshape(shape),
            # `threshold_` is that of the first group, and a user may have set it by hand.
            np.where(group, rule.thresholds[group], self.threshold_) - risk,
            estimate.reason,
            estimate.column,
            getattr(self, "feature_names_in_", None),
            lower,
            upper,
            chance,
        )

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        self._require_intervals()
        return super().predict_interval(X, level)

    def _require_intervals(self) -> None:
        check_is_fitted(self, "threshold_")
        self._rows_.require_intervals()

    def _explain(self, X: Any, rank: Callable[[Estimate], Floats] | None = None) -> Floats | None:
        X = self._checked(X)
        if self._explainer_ is None:
            return None
        with np.errstate(all="ignore"):
            return self._explainer_.explain(
                self._model_, X, rank or (lambda e: self._calibration_.risk(e)[0])
            )

    def _promise(self) -> Promise:
        check_is_fitted(self, "threshold_")
        return self._calibration_.promise(self._rows_)

    def _check_state(self) -> None:
        if isinstance(pending := vars(self).get("_calibration_"), PendingCalibration):
            with np.errstate(all="ignore"):
                rule = Calibration.fit(self._rows_, Request(Targets(), by_loss=pending.by_loss))
                self._calibration_ = rule.at_threshold(
                    self._rows_, pending.targets, self.threshold_, bool(self.targets_met_)
                )


def _describe_unmet(request: Request, calibration: Calibration) -> str:
    asked = vars(request.targets) | {"max_normalized_mse": request.max_normalized_mse}
    named = [
        f"{name}={list(value) if isinstance(value, tuple) else format(value, 'g')}"
        for name in ("max_rmse", "max_miss_rate", "max_normalized_mse", "max_abstention")
        if (value := asked[name]) is not None
    ]
    each = ", ".join(f"{value:.4g}" for value in calibration.rmse)
    reached = f"an RMSE of {each}"
    if request.targets.max_miss_rate is not None:
        reached = f"a miss rate of {calibration.miss_rate:.1%}"
    where = "" if calibration.groups is None else " in some group"
    return (
        f"{' with '.join(named)} is out of reach{where}, or too few held-out rows support it. "
        f"Reached {reached} with {1 - calibration.reasons[0]:.1%} of rows refused."
    )
