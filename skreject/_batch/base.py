"""From an expected loss to a decision: the part that the batch estimators share."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from skreject._contract import (
    DEFAULT_LOSS_RATIO,
    INVALID,
    NOISE,
    OUTSIDE,
    Assessment,
    RejectingRegressor,
    UnmetTargetWarning,
)
from skreject._curve import Threshold, choose_threshold, row_loss
from skreject._data import Floats, check_labels
from skreject._params import check_targets

# A risk is the log of the expected loss over the mean loss. Ordinary rows stay within ±ORDINARY,
# strange rows lie above them, and none is above HIGHEST, so margins are always finite.
ORDINARY = 50.0
HIGHEST = 100.0
# Equal rows can differ in the last bits from one call to the next; a tie must still be answered.
TIE = 1e-9
DEFAULT_THRESHOLD = float(np.log(DEFAULT_LOSS_RATIO))


class Estimate(NamedTuple):
    """What a batch model thinks of some rows, before any threshold. Values may be non-finite."""

    prediction: Floats  # (n_samples, n_outputs)
    std: Floats  # (n_samples, n_outputs)
    log_loss: Floats  # the log of the expected loss over the model's mean loss
    strangeness: Floats  # over 0 for a row clearly outside the training data


class HeldOut(NamedTuple):
    """Rows that the model did not train on, as far as a threshold needs them."""

    risk: Floats
    loss: Floats
    weight: Floats
    peak: Floats | None = None  # each row's largest label, for the paper's normalised error


def to_risk(log_loss: Floats, strangeness: Floats) -> Floats:
    """Put ordinary, strange and non-finite rows on one bounded scale, in that order."""
    strange = HIGHEST - (HIGHEST - ORDINARY - 1) / (1 + np.log1p(np.maximum(strangeness, 0)))
    risk = np.where(strangeness <= 0, np.clip(log_loss, -ORDINARY, ORDINARY), strange)
    return np.where(np.isfinite(risk) & np.isfinite(log_loss), risk, HIGHEST)


def to_assessment(
    prediction: Floats, std: Floats, risk: Floats, threshold: float, level: float | None
) -> Assessment:
    """Decide on judged rows. The interval is that of a normal error."""
    reason = np.select([risk >= HIGHEST, risk > ORDINARY], [INVALID, OUTSIDE], NOISE)
    said = Assessment(prediction, std, threshold - risk, reason)
    if level is not None:
        half_width = ndtri((1 + level) / 2) * std
        said.lower, said.upper = prediction - half_width, prediction + half_width
    return said


class BatchRegressor(RejectingRegressor):
    """A regressor that abstains where its risk is over `threshold_`.

    A subclass gives `_estimate`, and its `fit` calls `_describe_labels` and `_set_threshold`.
    """

    max_abstention: float | None
    max_rmse: float | None

    def _estimate(self, X: Any) -> Estimate:
        """Check `X` and run the model."""
        raise NotImplementedError

    def _describe_labels(self, y: Floats, weight: Floats) -> None:
        """Record the shape of `y`, and what to say for a row that comes out non-finite."""
        columns = y.reshape(len(y), -1)
        # Large weights times squared labels could overflow.
        weight = weight / weight.max()
        self._label_shape_ = y.shape[1:]
        self.n_outputs_ = columns.shape[1]
        self._label_mean_ = np.average(columns, axis=0, weights=weight)
        spread = np.sqrt(np.average((columns - self._label_mean_) ** 2, axis=0, weights=weight))
        self._label_std_ = np.where(spread > 0, spread, 1.0)

    def _judge(self, X: Any) -> tuple[Floats, Floats, Floats]:
        """The finite prediction and standard deviation, shaped like `y`, and the risk."""
        check_is_fitted(self, "threshold_")
        with np.errstate(all="ignore"):
            prediction, std, log_loss, strangeness = self._estimate(X)
            risk = to_risk(log_loss, strangeness)
        sound = np.isfinite(prediction) & np.isfinite(std) & (std > 0)
        if not sound.all():
            risk[~sound.all(axis=1)] = HIGHEST
            std = np.where(sound, std, self._label_std_)
        return self._as_labels(prediction), std.reshape(-1, *self._label_shape_), risk

    def _as_labels(self, prediction: Floats) -> Floats:
        """A model's prediction, finite and shaped like `y`."""
        finite = np.where(np.isfinite(prediction), prediction, self._label_mean_)
        return finite.reshape(-1, *self._label_shape_)

    def _assess(self, X: Any, level: float | None = None) -> Assessment:
        return to_assessment(*self._judge(X), self.threshold_, level)

    def _hold_out(self, X: Any, y: Any) -> HeldOut:
        """Judge fresh rows against their labels."""
        prediction, _, risk = self._judge(X)
        y = check_labels(y, len(risk))
        if y.size != prediction.size:
            raise ValueError(f"y must have {self.n_outputs_} output(s); got shape {y.shape}.")
        peak = y.reshape(len(y), -1).max(axis=1)
        return HeldOut(risk, row_loss(y, prediction), np.ones(len(risk)), peak)

    def _calibrate(self, X: Any, y: Any) -> None:
        """Set the threshold again, from fresh rows if given, else from what `fit` held out."""
        check_is_fitted(self, "threshold_")
        self._check_targets()
        self._set_threshold(self._held_out_ if X is None else self._hold_out(X, y))

    def _check_targets(self) -> None:
        check_targets(self.max_abstention, self.max_rmse)

    def _error_target(self) -> str:
        return f"max_rmse={self.max_rmse:g}"

    def _choose_threshold(self, held_out: HeldOut) -> Threshold | None:
        """The threshold that the present targets ask for, if there are any."""
        if self.max_abstention is None and self.max_rmse is None:
            return None
        return choose_threshold(*held_out[:3], self.max_abstention, self.max_rmse)

    def _set_threshold(self, held_out: HeldOut, chosen: Threshold | None = None) -> None:
        """Set `threshold_` and `targets_met_`, for the present targets unless one is `chosen`."""
        chosen = chosen or self._choose_threshold(held_out)
        if chosen and not chosen.met:
            # Warn first: where warnings are errors, the model must stay as it was.
            warnings.warn(
                f"{self._error_target()} is out of reach, or too few held-out rows support it. "
                f"Reached an RMSE of {chosen.rmse:.4g} with {chosen.abstention:.1%} of rows "
                "refused.",
                UnmetTargetWarning,
                stacklevel=3,
            )
        value = chosen.value if chosen else DEFAULT_THRESHOLD
        self.threshold_ = HIGHEST if self.max_abstention == 0 else min(value, ORDINARY) + TIE
        self.targets_met_ = not chosen or chosen.met
        if not hasattr(self, "_held_out_"):
            self._held_out_ = held_out
