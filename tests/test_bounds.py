"""The confidence bound, against exact bounds and simulation."""

import numpy as np
import pytest
from scipy.stats import chi2, poisson

from skreject._bounds import upper_bound


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_a_count_gets_the_exact_poisson_bound(count):
    assert poisson.cdf(count, upper_bound(count, count, 0.9, 1)) == pytest.approx(0.1)


def test_squared_normal_errors_get_the_chi_squared_quantile():
    assert upper_bound(3.0, 2 * 3.0**2 / 40, 0.95) == pytest.approx(3 * chi2.ppf(0.95, 40) / 40)


def test_losses_that_never_vary_bound_themselves():
    assert upper_bound(np.array([0.0, 2.0]), 0.0, 0.95) == pytest.approx([0, 2], rel=1e-5)
