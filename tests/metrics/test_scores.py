from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import UndefinedMetricWarning

from skreject import metrics

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)

RANKING = {
    "aurc": metrics.aurc,
    "rmse_reject_auc": metrics.rmse_reject_auc,
    "augrc": metrics.augrc,
    "rmse_at_coverage": partial(metrics.rmse_at_coverage, coverage=0.5),
    "coverage_at_rmse": partial(metrics.coverage_at_rmse, rmse=3),
}
ALL = RANKING | {
    "selective_rmse": metrics.selective_rmse,
    "abstention_rate": metrics.abstention_rate,
    "abstention_cost": partial(metrics.abstention_cost, cost=2),
}


@st.composite
def cases(draw):
    """Small whole numbers, so that ties are common. The first row has weight and is answered."""
    n_outputs = draw(st.integers(1, 2))
    labels = st.lists(st.integers(-4, 4), min_size=n_outputs, max_size=n_outputs)
    first = st.tuples(labels, labels, st.integers(0, 3), st.integers(1, 3))
    other = st.tuples(labels, labels, st.integers(-3, 3), st.integers(0, 3))
    rows = [draw(first), *draw(st.lists(other, max_size=12))]
    return [np.array(column) for column in zip(*rows, strict=True)]


def measure(y_true, y_pred, y_score, weight=None, functions=ALL):
    return {name: f(y_true, y_pred, y_score, sample_weight=weight) for name, f in functions.items()}


def brute_force(y_true, y_pred, score):
    loss = ((y_true - y_pred) ** 2).mean(axis=1)
    result = dict.fromkeys(["aurc", "rmse_reject_auc", "augrc", "coverage_at_rmse"], 0)
    before, lost_before = 0, 0
    for level in sorted(set(score), reverse=True):
        taken = loss[score >= level]
        share, lost = len(taken) / len(loss), taken.sum() / len(loss)
        result["aurc"] += (share - before) * taken.mean()
        result["rmse_reject_auc"] += (share - before) * taken.mean() ** 0.5
        result["augrc"] += (share - before) * (lost + lost_before) / 2
        if share >= 0.5:
            result.setdefault("rmse_at_coverage", taken.mean() ** 0.5)
        if taken.mean() <= 9:
            result["coverage_at_rmse"] = share
        before, lost_before = share, lost
    return result | {
        "selective_rmse": loss[score >= 0].mean() ** 0.5,
        "abstention_rate": np.mean(score < 0),
        "abstention_cost": (loss[score >= 0].sum() + 4 * np.sum(score < 0)) / len(loss),
    }


def test_hand_values():
    rows = [0] * 4, [1, 2, 3, 4], [3, 2, 2, 1]
    expected = dict(zip(RANKING, [4.4583, 2.0148, 2.34375, 2.1602, 1], strict=True))
    assert measure(*rows, functions=RANKING) == pytest.approx(expected, abs=5e-5)
    assert_allclose(
        metrics.risk_coverage_curve(*rows), [[0.25, 0.75, 1], [1, 14 / 3, 7.5], [3, 2, 1]]
    )
    assert_allclose(
        metrics.rmse_reject_curve(*rows), [[0.75, 0.25, 0], np.sqrt([1, 14 / 3, 7.5]), [3, 2, 1]]
    )


@settings(quick, max_examples=150)
@given(cases())
def test_metrics_match_brute_force_with_weights_as_repeats(case):
    *rows, weight = case
    repeated = [column.repeat(weight, axis=0) for column in rows]
    assert measure(*repeated) == pytest.approx(brute_force(*repeated))
    assert measure(*rows, weight) == pytest.approx(brute_force(*repeated))
    assert_allclose(
        metrics.rmse_reject_curve(*rows, sample_weight=weight), metrics.rmse_reject_curve(*repeated)
    )


@quick
@given(cases(), st.randoms(use_true_random=False))
def test_row_order_changes_nothing(case, random):
    order = random.sample(range(len(case[0])), len(case[0]))
    assert measure(*(column[order] for column in case)) == pytest.approx(measure(*case))


@quick
@given(cases())
def test_a_monotone_change_of_the_scores_changes_nothing(case):
    y_true, y_pred, score, weight = case
    assert measure(y_true, y_pred, np.expm1(score), weight) == measure(*case)
    assert measure(y_true, y_pred, score - 9, weight, RANKING) == measure(*case, RANKING)


@quick
@given(cases())
def test_the_ranking_by_loss_is_best(case):
    # Tied rows enter together, which can overshoot a coverage; so here no two scores are equal.
    y_true, y_pred, score, _ = case
    loss = ((y_true - y_pred) ** 2).mean(axis=1)
    best, other = (
        measure(y_true, y_pred, key.argsort().argsort(), functions=RANKING)
        for key in (-loss, score)
    )
    assert best.pop("coverage_at_rmse") >= other.pop("coverage_at_rmse")
    assert all(best[name] <= other[name] + 1e-12 for name in best)


@pytest.mark.parametrize("errors", [[0, 0, 2, 2], [2, 2, 0, 0]])
def test_ties_do_not_make_the_area_depend_on_row_order(errors):
    assert metrics.aurc([0] * 4, errors, [1] * 4) == 2


def test_a_point_exactly_on_the_level_counts():
    rows, weight = ([0] * 10, [0.1] * 7 + [9] * 3, -np.arange(10)), [0.1] * 10
    assert metrics.rmse_at_coverage(*rows, sample_weight=weight, coverage=0.1 * 7) < 0.11
    assert metrics.coverage_at_rmse(*rows, sample_weight=weight, rmse=0.1) == pytest.approx(0.7)
    assert metrics.coverage_at_rmse(*rows, rmse=0.09) == 0


def test_no_answer_is_an_infinite_rmse():
    with pytest.warns(UndefinedMetricWarning, match="No row was answered"):
        assert metrics.selective_rmse([0, 0], [0, 0], [-1, 1], sample_weight=[1, 0]) == np.inf


def test_huge_values_and_weights_do_not_overflow():
    area = metrics.rmse_reject_auc([0, 0], [1e99, 1e99], [1, 2], sample_weight=[1e99, 1e99])
    assert area == pytest.approx(1e99)


@pytest.mark.parametrize(
    "hold",
    [
        lambda values: pd.Series(values, index=[3, 1, 2], dtype="Int64"),
        pl.Series,
        lambda values: np.array(values, np.float32),
        lambda values: np.array(values, np.int8),
        lambda values: np.broadcast_to(np.array(values, float)[:, None], (3, 1)),
    ],
)
def test_containers_give_the_clean_result(hold):
    rows = [100, -100, 2], [-100, 100, 5], [1, -1, 0]
    assert measure(hold(rows[0]), rows[1], hold(rows[2])) == measure(*rows)
    assert measure(*map(hold, rows)) == measure(*rows)


@pytest.mark.parametrize("metric", [*ALL.values(), metrics.abstention_report])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("y_true", []),
        ("y_pred", [1, np.nan]),
        ("y_pred", [[1, 2], [3, 4]]),
        ("y_score", [1]),
        ("y_score", [1, np.inf]),
        ("y_score", [[1, 2], [3, 4]]),
        ("sample_weight", [1, -1]),
        ("sample_weight", [0, 0]),
    ],
)
def test_bad_data(metric, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        metric(**{"y_true": [0, 0], "y_pred": [1, 2], "y_score": [1, 2], name: value})


@pytest.mark.parametrize(
    ("metric", "name", "value"),
    [
        (metrics.rmse_at_coverage, "coverage", 0),
        (metrics.rmse_at_coverage, "coverage", 70),
        (metrics.coverage_at_rmse, "rmse", -1),
        (metrics.abstention_cost, "cost", np.nan),
        (metrics.abstention_report, "n_bins", 0),
        (metrics.abstention_report, "by", ["a", None]),
        (metrics.abstention_report, "by", ["a"]),
    ],
)
def test_bad_parameters(metric, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        metric([0, 0], [1, 2], [1, 2], **{name: value})


@quick
@given(cases(), st.data())
def test_report_matches_a_loop_over_groups(case, data):
    y_true, y_pred, score, weight = case
    by = np.array([data.draw(st.sampled_from("abc")) for _ in score])
    report = pd.DataFrame(metrics.abstention_report(*case[:3], sample_weight=weight, by=by))
    assert list(report["group"]) == sorted(set(by[weight > 0]))
    for row in report.itertuples():
        mine = (by == row.group) & (weight > 0)
        loss = ((y_true - y_pred) ** 2).mean(axis=1)[mine].repeat(weight[mine])
        refused = (score < 0)[mine].repeat(weight[mine])
        assert row.rows == mine.sum()
        assert row.highest_prediction == y_pred[mine].mean(axis=1).max()
        assert_allclose(
            [row.abstention_rate, row.rmse_answered**2, row.rmse_refused**2],
            [refused.mean(), pd.Series(loss[~refused]).mean(), pd.Series(loss[refused]).mean()],
        )


def test_report_bins_the_prediction():
    prediction = np.arange(100.0)[::-1]
    report = metrics.abstention_report(prediction + 1, prediction, 69 - prediction, n_bins=4)
    assert_array_equal(report["lowest_prediction"], [0, 25, 50, 75])
    assert_array_equal(report["abstention_rate"], [0, 0, 0.2, 1])
    weighted = metrics.abstention_report(*[[1, 2, 3, 4]] * 3, sample_weight=[3, 1, 1, 1], n_bins=2)
    assert_array_equal(weighted["rows"], [1, 3])
    assert_array_equal(metrics.abstention_report([0] * 9, [1] * 9, [1] * 9)["rows"], [9])


def test_report_splits_the_abstentions_by_reason():
    rows, reason = ([0] * 4, [0] * 4, [1, -1, -1, -1]), ["", "noise", "warm-up", "noise"]
    report = metrics.abstention_report(
        *rows, sample_weight=[1, 3, 1, 4], by=list("aabb"), reason=reason
    )
    assert_allclose(report["refused_noise"], [0.75, 0.8])
    assert_allclose(report["refused_warm_up"], [0, 0.2])
    assert not report["refused_outside"].any()
    for wrong in (reason[:3], reason[::-1], ["", "noise", "other", "noise"]):
        with pytest.raises(ValueError, match="reason must"):
            metrics.abstention_report(*rows, reason=wrong)
