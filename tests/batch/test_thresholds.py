"""The threshold and its standard error, against brute force and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import gamma

from skreject._batch.calibration.thresholds import (
    CONFIDENCE,
    MIN_SUPPORT,
    ErrorTarget,
    choose_threshold,
    shortfalls,
)
from skreject._bounds import UNSEEN_LOSS

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@st.composite
def held_out(draw):
    """Risks with ties, losses that grow with them, weights, and clusters of one row or several."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_rows = draw(st.integers(1, 120))
    risk = rng.integers(1, draw(st.sampled_from([2, 5, 1000])), n_rows).astype(float)
    weight = rng.integers(1, 4, n_rows).astype(float) if draw(st.booleans()) else np.ones(n_rows)
    cluster = rng.integers(0, 15, n_rows) if draw(st.booleans()) else np.arange(n_rows)
    return risk, weight, cluster, rng.normal(0, risk / risk.max()) ** 2


def threshold(risk, loss=None, max_abstention=None, max_rmse=None, weight=None, cluster=None):
    target = None if max_rmse is None else ErrorTarget(loss[:, None] / max_rmse**2)
    weight = np.ones(len(risk)) if weight is None else weight
    cluster = np.arange(len(risk)) if cluster is None else cluster
    return choose_threshold(risk, weight, cluster, max_abstention, target)


def slow_shortfall(weight, cluster, ratio):
    """The sandwich estimator of a weighted mean's standard error, one cluster at a time."""
    share = weight / weight.sum()
    rows, mean = 1 / (share @ share), share @ ratio
    masks = [cluster == u for u in set(cluster)]
    clusters = 1 / sum(share[mine].sum() ** 2 for mine in masks)
    variance = sum((share[mine] @ (ratio[mine] - mean)) ** 2 for mine in masks)
    if round(rows, 6) < MIN_SUPPORT or clusters < 1 + 1e-9:
        return np.inf
    unseen = UNSEEN_LOSS * mean / rows
    centre, variance = mean + unseen, variance * clusters / (clusters - 1) + unseen**2
    bound = gamma.ppf(CONFIDENCE, centre**2 / variance, scale=variance / centre)
    return max(mean, bound / 1.05**2)


def slow_shortfalls(risk, weight, cluster, ratio):
    rows = [risk <= level for level in sorted(set(risk))]
    return np.array([slow_shortfall(weight[r], cluster[r], ratio[r]) for r in rows])


@quick
@given(held_out())
def test_the_clustered_bound_matches_brute_force(rows):
    risk, weight, cluster, ratio = rows
    found = shortfalls(risk, weight, cluster, ErrorTarget(ratio[:, None]))
    assert_allclose(found, slow_shortfalls(*rows), rtol=1e-6)


@quick
@given(
    held_out(),
    st.sampled_from([None, 0, 0.1, 0.25, 0.5, 0.99]),
    st.sampled_from([0.01, 0.3, 0.45, 0.6, 5]),
)
def test_the_threshold_matches_brute_force(rows, max_abstention, max_rmse):
    risk, weight, cluster, loss = rows
    levels = np.unique(risk)
    share = 0 if max_abstention is None else 1 - max_abstention
    shares = np.array([weight[risk <= t].sum() / (weight.sum() + weight.mean()) for t in levels])
    cap = min(levels[shares >= share - 1e-12], default=np.inf)
    if max_abstention is not None:
        assert threshold(risk, loss, max_abstention, None, weight, cluster) == (cap, True)

    short = slow_shortfalls(risk, weight, cluster, loss / max_rmse**2)
    best = max(levels[short <= 1], default=-np.inf)
    if best == levels[-1]:
        expected = np.inf, True
    elif best >= cap:
        expected = best, True
    elif max_abstention is not None:
        expected = cap, False
    else:
        expected = levels[short.argmin()] if np.isfinite(short.min()) else np.inf, False
    assert threshold(risk, loss, max_abstention, max_rmse, weight, cluster) == expected


def test_the_quantile_of_few_rows_counts_the_new_row():
    # A plain quantile gives 5, which would answer only 5/7 of new rows.
    assert threshold(np.arange(1.0, 7), max_abstention=0.2).value == 6
    assert threshold(np.arange(1.0, 7), max_abstention=0.1).value == np.inf


def test_new_rows_are_refused_no_more_often_than_asked():
    rng = np.random.default_rng(0)
    values = [threshold(rng.random(12), max_abstention=0.3).value for _ in range(2000)]
    assert 0.3 - 1 / 13 < 1 - np.mean(values) <= 0.3


def test_rows_tied_at_the_threshold_are_answered():
    assert threshold(np.repeat([1.0, 2, 3], [50, 40, 10]), max_abstention=0.4) == (2, True)


@pytest.mark.parametrize(("n_rows", "support"), [(100, MIN_SUPPORT), (10_000, 100)])
def test_a_few_lucky_rows_do_not_reach_an_rmse(n_rows, support):
    risk = np.arange(float(n_rows))
    assert not threshold(risk, 1e4 * (risk >= support - 1), max_rmse=0.1).met
    assert threshold(risk, 1e4 * (risk >= support), max_rmse=0.1).met


def test_one_heavy_row_or_one_unit_does_not_count_as_many():
    risk, loss = np.arange(100.0), np.ones(100)
    assert threshold(risk, loss, max_rmse=2).met
    assert not threshold(risk, loss, max_rmse=2, weight=np.append(1000, np.ones(99))).met
    assert not threshold(risk, loss, max_rmse=2, cluster=np.zeros(100, int)).met


@quick
@given(held_out(), st.sampled_from([1e-90, 1e90]))
def test_the_units_of_loss_and_weight_change_nothing(rows, size):
    risk, weight, cluster, loss = rows
    scaled = threshold(risk, loss * size**2, 0.5, 0.45 * size, weight * size, cluster)
    assert scaled == threshold(risk, loss, 0.5, 0.45, weight, cluster)


@pytest.mark.parametrize("n_rows", [50, 400])
def test_a_miss_rate_out_of_reach_is_seldom_claimed(n_rows):
    rng, rows = np.random.default_rng(0), (np.ones(n_rows), np.arange(n_rows))

    def claims(rate):
        targets = [ErrorTarget((rng.random((n_rows, 1)) < rate) / 0.1, 0.1) for _ in range(300)]
        return np.mean([choose_threshold(rng.random(n_rows), *rows, None, t).met for t in targets])

    assert claims(0.13) <= 0.1
    assert claims(0.01) > 0.8


def test_lucky_rows_seldom_claim_an_rmse_just_out_of_reach():
    rng, ones = np.random.default_rng(0), np.ones((1000, 1))
    rows = np.arange(1000.0), np.ones(1000), np.arange(1000)
    # The ranking is worthless, and the true RMSE is 1.06 times the target.
    ratios = 1.06**2 * rng.standard_t(4, (300, 1000, 1)) ** 2 / 2
    targets = [ErrorTarget(ratio, expected=ones) for ratio in ratios]
    assert np.mean([choose_threshold(*rows, None, target).met for target in targets]) <= 0.1
