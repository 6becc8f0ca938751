"""The synthetic data of "Abstention in Regression"."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from skreject._data import Floats
from skreject._params import check_flag, check_number, check_seed


def make_hill(
    n_samples: int = 4500, *, return_truth: bool = False, random_state: Any = None
) -> Any:
    """Generate a noisy Hill curve on which about 28% of the labels are outliers.

    The first feature is uniform on [1, 20]. The second is the curve times a normal draw with
    deviation 0.1; where it is beyond ±2, the label is replaced by noise with deviation 30.
    This is equation (8) of "Abstention in Regression" (doi:10.7712/120223.10366.19843).

    Parameters
    ----------
    n_samples : int, default=4500
        The number of rows.
    return_truth : bool, default=False
        Also return what generated each label.
    random_state : int, RandomState or None, default=None
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The features.
    y : ndarray of shape (n_samples,)
        The labels.
    truth : Bunch
        Only with `return_truth`: each row's true `mean` and `std`, and whether it is an `outlier`.

    Examples
    --------
    >>> from skreject.datasets import make_hill
    >>> X, y, truth = make_hill(10_000, return_truth=True, random_state=0)
    >>> X.shape, round(float(truth.outlier.mean()), 1)
    ((10000, 2), 0.3)
    """
    check_number("n_samples", n_samples, 1, integer=True)
    check_flag("return_truth", return_truth)
    check_seed(random_state)
    rng = check_random_state(random_state)
    x1 = rng.uniform(1, 20, n_samples)
    clean = _hill(x1, 10, 30)
    x2 = clean * rng.normal(0, 0.1, n_samples)
    outlier = np.abs(x2) > 2
    mean = np.where(outlier, 0.0, clean)
    std = np.where(outlier, 30.0, _hill(x1, 5.48, 3.16))
    X, y = np.column_stack([x1, x2]), rng.normal(mean, std)
    return (X, y, Bunch(mean=mean, std=std, outlier=outlier)) if return_truth else (X, y)


def _hill(x: Floats, r1: float, r2: float) -> Floats:
    # k = 10 and h = -6, in the equation's branch for negative h.
    return r1 + (r2 - r1) / (1 + (x / 10) ** 6)
