import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skreject._curve import curve, row_loss

quick = settings(derandomize=True, deadline=None, max_examples=80, database=None)


@st.composite
def held_out(draw):
    """Risks with ties, losses that grow with them, and weights of which some are zero."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_rows = draw(st.integers(1, 120))
    risk = rng.integers(1, draw(st.sampled_from([2, 5, 1000])), n_rows).astype(float)
    weight = rng.integers(0, 4, n_rows).astype(float) if draw(st.booleans()) else np.ones(n_rows)
    weight[0] = 1
    return risk, rng.normal(0, risk / risk.max()) ** 2, weight


def test_row_loss_averages_over_outputs():
    assert_array_equal(row_loss(np.array([[1.0, 3], [0, 2]]), np.zeros((2, 2))), [5, 2])
    assert_array_equal(row_loss(np.array([1.0, 3]), np.zeros((2, 1))), [1, 9])


@quick
@given(held_out())
def test_curve_matches_brute_force(rows):
    score, loss, weight = rows
    levels = sorted(set(score[weight > 0]), reverse=True)
    result = curve(loss, score, weight)
    assert_array_equal(result.score, levels)
    for values, column in [(result.coverage, weight), (result.loss, weight * loss)]:
        assert_allclose(values, [column[score >= level].sum() / weight.sum() for level in levels])
