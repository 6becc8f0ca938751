"""Tolerances, groups, intervals and explanations, on new rows."""

import copy
from functools import cache

import numpy as np
import pytest

from skreject import assess, calibrate, explain
from skreject._batch.risk.variance import RiskModel
from tests.batch.common import both, data_u, network, rms


def table(n_rows, seed):
    """The last column is one of three sites, whose noise differs."""
    X, y = data_u(n_rows, seed)
    site = np.arange(n_rows) % 3
    return np.column_stack([X, site]), 10 + y + np.random.default_rng(seed + 9).normal(0, site / 4)


X, y = table(10_000, seed=1)


@cache
def fitted(make):
    return make().fit(*table(3000, seed=0))


def aimed(make, **targets):
    return calibrate(copy.deepcopy(fitted(make)).set_params(**targets))


@both
@pytest.mark.parametrize("limit", [{"tolerance": 0.7}, {"relative_tolerance": 0.06}])
def test_the_miss_rate_holds_and_the_chances_are_true(make, limit):
    said = assess(aimed(make, max_miss_rate=0.15, **limit), X)
    allowed = limit.get("tolerance", 0) + limit.get("relative_tolerance", 0) * y
    missed = np.abs(y - said.prediction) > allowed
    assert missed[~said.abstain].mean() == pytest.approx(0.15, abs=0.03)
    for rows in (said.abstain, ~said.abstain):
        assert said.miss_probability[rows].mean() == pytest.approx(missed[rows].mean(), abs=0.04)


@both
def test_a_tolerance_alone_refuses_rows_that_are_likelier_to_miss(make):
    said = assess(aimed(make, tolerance=0.5), X)
    assert 0.1 < said.abstain.mean() < 0.9
    assert np.mean(said.abstain == (said.miss_probability > 0.5)) > 0.995


@both
@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_answered_and_refused_rows(make, level):
    said = assess(aimed(make, max_abstention=0.4), X, level)
    inside = (said.lower <= y) & (y <= said.upper)
    for rows in (said.abstain, ~said.abstain):
        assert inside[rows].mean() == pytest.approx(level, abs=0.08 * np.sqrt(level * (1 - level)))


@both
def test_the_share_holds_within_each_group(make):
    pooled, apart = (aimed(make, max_abstention=0.5, per_group=g) for g in (None, 3))
    shares = [m.predict_abstain(X[:9000]).reshape(-1, 3).mean(axis=0) for m in (pooled, apart)]
    assert np.ptp(shares[0]) > 0.1
    assert shares[1] == pytest.approx(0.5, abs=0.05)


@both
def test_each_output_has_its_own_rmse(make):
    X, y = data_u(6000)
    y = np.column_stack([1e3 * (X[:, 0] + np.random.default_rng(1).normal(0, 0.1, 6000)), y])
    said = assess(make(max_rmse=[150, 0.4]).fit(X[:2000], y[:2000]), X[2000:])
    assert 0.3 < rms((said.prediction - y[2000:])[~said.abstain, 1]) < 0.42


@both
def test_explain_ranks_first_the_column_that_drives_the_noise(make):
    model = aimed(make, max_abstention=0.2)
    raised = explain(model, X[:1000][model.predict_abstain(X[:1000])])
    assert np.mean(raised.argmax(axis=1) == 2) > 0.9
    assert explain(model, [[4, 0.5, 0.5, 1]]).argmax() == 0


@both
def test_predict_computes_no_risk(make, monkeypatch):
    expected = assess(fitted(make), X[:50]).prediction
    monkeypatch.delattr(RiskModel, "log_variance")
    assert fitted(make).predict(X[:50]) == pytest.approx(expected)


def test_the_paper_s_method_and_trees_false_have_no_trees():
    paper = network().from_paper(max_epochs=1)
    assert list(paper.fit(X[:200], y[:200])._model_.learners) == ["network"]
    assert "trees" not in network(trees=False).fit(X[:200], y[:200])._model_.learners
    assert "trees" in fitted(network)._model_.learners
