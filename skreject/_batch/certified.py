"""A threshold with a guarantee on how often an answered row misses."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skreject._batch.base import BatchRegressor
from skreject._batch.estimate import HIGHEST, ORDINARY, TIE
from skreject._batch.wrapping import WrapperMixin, check_model, seeded_clone
from skreject._columns import check_table, take_rows
from skreject._contract import Assessment, RejectingRegressor, UnmetTargetWarning, fresh_fit
from skreject._curve import row_loss
from skreject._data import Floats, check_labels
from skreject._params import check_number, check_seed, raise_invalid
from skreject._unwrap import Unwrapped, unwrap

HeldOut = Any
ALLOWED = "an AbstainingRegressor or a SelectiveRegressor, wrapped or not"
N_CANDIDATES = 50
# This share of the level goes to the candidate most likely to pass. The rest goes to every fifth
# one, so that the tests can start again elsewhere if that guess was wrong.
START_SHARE = 0.75


class CertifiedRegressor(WrapperMixin, RejectingRegressor):
    """A regressor whose answers come with a guarantee.

    A row misses if the root of its loss is over `tolerance`. If the calibration rows and future
    rows are independent draws from one distribution, then with probability `confidence` over the
    calibration rows, an answered row misses with probability at most `max_miss_rate`. That holds
    for any model, any distribution and any number of rows; with too few, nothing is answered.

    Parameters
    ----------
    estimator : estimator
        An `AbstainingRegressor` or a `SelectiveRegressor`, alone or inside scikit-learn's
        wrappers. It gives the predictions and the ranking; its own threshold is not used. If it
        is a `FrozenEstimator`, all rows given to `fit` calibrate, and must be new to it.
    tolerance : float
        The largest error that is not a miss, in the units of `y`.
    max_miss_rate : float in (0, 1), default=0.05
        The share of answered rows that may miss.
    confidence : float in (0, 1), default=0.9
        The probability that the certificate is true.
    calibration_size : float in (0, 1), default=0.3
        The share of rows, drawn at random, that `estimator` does not get to see.
    random_state : int, RandomState or None, default=None
        Seeds that draw, and any `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : estimator
        The wrapped model, fitted without the calibration rows.
    threshold_ : float
        The largest risk that is answered, on the scale of the wrapped model's `threshold_`.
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

    def __init__(
        self,
        estimator: Any,
        *,
        tolerance: float,
        max_miss_rate: float = 0.05,
        confidence: float = 0.9,
        calibration_size: float = 0.3,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.tolerance = tolerance
        self.max_miss_rate = max_miss_rate
        self.confidence = confidence
        self.calibration_size = calibration_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the wrapped model on some rows, and certify a threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the wrapped model takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Finite labels.

        Returns
        -------
        self : CertifiedRegressor
            The fitted estimator.
        """
        self._check_parameters()
        with fresh_fit(self):
            table = check_table(self, X, reset=True)
            labels = check_labels(y, len(table))
            if isinstance(self.estimator, FrozenEstimator):
                self.estimator_ = self.estimator
            else:
                if len(labels) < 2:
                    raise ValueError("Fitting and calibrating need different rows; got 1 sample.")
                random = check_random_state(self.random_state)
                order = random.permutation(len(labels))
                size = np.clip(round(self.calibration_size * len(labels)), 1, len(labels) - 1)
                held, train = np.sort(order[:size]), np.sort(order[size:])
                seed = None if self.random_state is None else int(random.randint(2**31 - 1))
                self.estimator_ = seeded_clone(self.estimator, seed)
                self.estimator_.fit(take_rows(table, train), labels[train])
                table, labels = take_rows(table, held), labels[held]
            self._label_median_ = np.median(labels, axis=0)
            self._held_out_ = self._hold_out(table, labels)
            self._certify(self._held_out_)
        return self

    def _check_parameters(self) -> None:
        check_model(self.estimator)
        # A plain regressor is the likely mistake, and need not be fitted to find that out.
        inside = [self.estimator, *self.estimator.get_params().values()]
        if not any(isinstance(part, BatchRegressor | FrozenEstimator) for part in inside):
            raise_invalid("estimator", ALLOWED, self.estimator)
        check_number("tolerance", self.tolerance, 0, ends="()")
        for name in ("max_miss_rate", "confidence", "calibration_size"):
            check_number(name, getattr(self, name), 0, 1, "()")
        check_seed(self.random_state)

    def _unwrap(self) -> Unwrapped:
        unwrapped = unwrap(self.estimator_)
        if not isinstance(unwrapped.estimator, BatchRegressor):
            raise_invalid("estimator", ALLOWED, unwrapped.estimator)
        return unwrapped

    def _judge(self, X: Any) -> tuple[Floats, Floats, Floats]:
        """The wrapped model's prediction and deviation in the units of `y`, and its risk."""
        unwrapped = self._unwrap()
        inner, std, risk = unwrapped.estimator._judge(unwrapped.transform(X))
        with np.errstate(all="ignore"):
            prediction, wide = unwrapped.inverse_y(inner), unwrapped.inverse_std(inner, std)
        # The way back through a target transform can overflow.
        sound = np.isfinite(prediction) & np.isfinite(wide)
        risk[~sound.reshape(len(risk), -1).all(axis=1)] = HIGHEST
        return self._finite(prediction), np.where(sound, wide, std), risk

    def _finite(self, prediction: Floats) -> Floats:
        fallback = np.reshape(self._label_median_, prediction.shape[1:])
        return np.where(np.isfinite(prediction), prediction, fallback)

    def _predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "threshold_")
        unwrapped = self._unwrap()
        inner = unwrapped.estimator.predict(unwrapped.transform(check_table(self, X)))
        with np.errstate(all="ignore"):
            return self._finite(unwrapped.inverse_y(inner))

    def _assess(self, X: ArrayLike, level: float | None = None) -> Assessment:
        check_is_fitted(self, "threshold_")
        return to_assessment(*self._judge(check_table(self, X)), self.threshold_, level)

    def _hold_out(self, X: Any, y: Floats) -> HeldOut:
        n_outputs = self._unwrap().estimator.n_outputs_
        if y.size != len(y) * n_outputs:
            raise ValueError(f"y must have {n_outputs} output(s); got shape {y.shape}.")
        prediction, _, risk = self._judge(X)
        return HeldOut(risk, row_loss(y, prediction), np.ones(len(y)))

    def _calibrate(self, X: Any, y: Any) -> None:
        """Certify again, on fresh rows if given, else on the calibration rows of `fit`."""
        check_is_fitted(self, "threshold_")
        self._check_parameters()
        if X is None:
            self._certify(self._held_out_)
        else:
            X = check_table(self, X)
            self._certify(self._hold_out(X, check_labels(y, len(X))))

    def _certify(self, calibration: HeldOut) -> None:
        rate, level = self.max_miss_rate, 1 - self.confidence
        # The plan may use the number of calibration rows, but nothing that they hold.
        known = self._unwrap().estimator._held_out_
        needed = int(np.ceil(np.log(START_SHARE * level) / np.log1p(-rate)))
        thresholds, shares = plan_tests(
            known.risk, np.sqrt(known.loss) > self.tolerance, rate, needed / len(calibration.risk)
        )
        missed = np.sqrt(calibration.loss) > self.tolerance
        threshold = run_tests(thresholds, level * shares, calibration.risk, missed, rate)
        if threshold is None:
            warnings.warn(
                f"Nothing could be certified, so every row is refused. {missed.sum()} of "
                f"{len(missed)} calibration rows miss tolerance={self.tolerance:g}, and a "
                f"certificate takes at least {needed} answered rows if none of them misses. Give "
                "more rows, or raise tolerance or max_miss_rate.",
                UnmetTargetWarning,
                stacklevel=3,
            )
        self.threshold_ = -HIGHEST if threshold is None else threshold
        self.targets_met_ = threshold is not None
        self.coverage_ = float(np.mean(calibration.risk <= self.threshold_))


def plan_tests(
    risk: Floats, missed: NDArray[np.bool_], rate: float, least: float = 0.0
) -> tuple[Floats, Floats]:
    """Rising thresholds, and each one's share of the level, from rows that do not calibrate.

    A threshold that answers under the share `least` would have too few rows to pass.
    """
    coverage = np.arange(1, N_CANDIDATES + 1) / N_CANDIDATES
    # The last candidate answers every row that is neither strange nor non-finite.
    quantiles = np.append(np.quantile(risk, coverage[:-1], method="inverted_cdf"), ORDINARY)
    thresholds = np.minimum(quantiles, ORDINARY) + TIE
    rows, misses = _count(thresholds, risk, missed)
    # On the scale of square roots, a small rate's standard error is the same at every rate.
    promise = (np.sqrt(rate) - np.sqrt((misses + 0.5) / (rows + 1))) * np.sqrt(rows)
    promise[:-1][rows[:-1] < least * len(risk)] = -np.inf
    shares = np.zeros(N_CANDIDATES)
    shares[4::5] = (1 - START_SHARE) / len(shares[4::5])
    shares[promise.argmax()] += START_SHARE
    thresholds, first = np.unique(thresholds, return_index=True)
    return thresholds, np.add.reduceat(shares, first)


def run_tests(
    thresholds: Floats, levels: Floats, risk: Floats, missed: NDArray[np.bool_], rate: float
) -> float | None:
    """The loosest threshold at which the miss rate is shown to be at most `rate`, if any.

    This is the fallback procedure: a test that passes hands its level to the next. The chance that
    any test passes wrongly is at most the sum of `levels`.
    """
    rows, misses = _count(thresholds, risk, missed)
    p_values = np.where(rows > 0, bdtr(misses, rows, rate), 1.0)
    best, handed = None, 0.0
    for threshold, level, p_value in zip(thresholds, levels, p_values, strict=True):
        handed = handed + level if p_value < handed + level else 0.0
        if handed:
            best = float(threshold)
    return best


def _count(thresholds: Floats, risk: Floats, missed: NDArray[np.bool_]) -> tuple[Any, Any]:
    """The rows that each threshold answers, and the misses among them."""
    rows = np.searchsorted(np.sort(risk), thresholds, side="right")
    return rows, np.searchsorted(np.sort(risk[missed]), thresholds, side="right")
