import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skreject._curve import MIN_SUPPORT, choose_threshold, curve, row_loss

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


def slow_threshold(risk, loss, weight, max_abstention, max_rmse):
    levels = sorted(set(risk[weight > 0]))
    one_row = weight[weight > 0].mean()

    def upper_rmse(level):
        w, values = weight[risk <= level], loss[risk <= level]
        rows, mean = w.sum() ** 2 / (w**2).sum(), np.average(values, weights=w)
        error = np.sqrt(np.average((values - mean) ** 2, weights=w) / rows)
        return np.sqrt(mean + error) if round(rows, 6) >= MIN_SUPPORT else np.inf

    share = 0 if max_abstention is None else 1 - max_abstention
    shares = {t: weight[risk <= t].sum() / (weight.sum() + one_row) for t in levels}
    cap = min((t for t in levels if shares[t] >= share - 1e-12), default=np.inf)
    if max_rmse is None:
        return cap, True
    reached = [t for t in levels if upper_rmse(t) <= max_rmse]
    if levels[-1] in reached:
        return np.inf, True
    if reached and reached[-1] >= cap:
        return reached[-1], True
    if max_abstention is not None:
        return cap, False
    lowest = min(levels, key=upper_rmse)
    return lowest if np.isfinite(upper_rmse(lowest)) else np.inf, False


@settings(quick, max_examples=300)
@given(
    held_out(),
    st.sampled_from([None, 0, 0.1, 0.25, 0.5, 0.99]),
    st.sampled_from([None, 0.01, 0.3, 0.45, 0.6, 5]),
)
def test_threshold_matches_brute_force(rows, max_abstention, max_rmse):
    if max_abstention is None and max_rmse is None:
        max_abstention = 0.3
    risk, loss, weight = rows
    result = choose_threshold(*rows, max_abstention, max_rmse)
    assert (result.value, result.met) == slow_threshold(*rows, max_abstention, max_rmse)
    answered = weight * (risk <= result.value)
    assert result.abstention == pytest.approx(1 - answered.sum() / weight.sum())
    assert result.rmse == pytest.approx(np.sqrt(np.average(loss, weights=answered)))


def test_the_quantile_of_few_rows_counts_the_new_row():
    # A plain quantile gives 5, which would answer only 5/7 of new rows.
    risk, ones = np.arange(1.0, 7), np.ones(6)
    assert choose_threshold(risk, ones, ones, 0.2, None).value == 6
    assert choose_threshold(risk, ones, ones, 0.1, None).value == np.inf


def test_new_rows_are_refused_no_more_often_than_asked():
    rng, ones = np.random.default_rng(0), np.ones(12)
    values = [choose_threshold(rng.random(12), ones, ones, 0.3, None).value for _ in range(2000)]
    assert 0.3 - 1 / 13 < 1 - np.mean(values) <= 0.3


def test_rows_tied_at_the_threshold_are_answered():
    risk, ones = np.repeat([1.0, 2, 3], [50, 40, 10]), np.ones(100)
    assert choose_threshold(risk, ones, ones, 0.4, None)[:3] == (2, True, pytest.approx(0.1))


def test_a_few_lucky_rows_do_not_reach_an_rmse():
    for n_exact, met in [(MIN_SUPPORT - 1, False), (MIN_SUPPORT, True)]:
        loss = (np.arange(100) >= n_exact) * 100.0
        assert choose_threshold(np.arange(100.0), loss, np.ones(100), None, 0.1).met == met


@quick
@given(held_out(), st.sampled_from([1e-90, 1e90]))
def test_the_units_of_loss_and_weight_change_nothing(rows, unit):
    risk, loss, weight = rows
    scaled = choose_threshold(risk, loss * unit**2, weight * unit, 0.5, 0.45 * unit)
    assert scaled[:2] == choose_threshold(*rows, 0.5, 0.45)[:2]


@pytest.mark.parametrize(("n_exact", "met"), [(99, False), (100, True)])
def test_more_held_out_rows_need_more_support(n_exact, met):
    risk = np.arange(10_000.0)
    assert choose_threshold(risk, 1e4 * (risk >= n_exact), np.ones(10_000), None, 0.1).met == met
