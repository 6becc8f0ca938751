import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skreject import AbstainingRegressor, OnlineRejectingRegressor, predict_abstain
from skreject.metrics import (
    abstention_cost,
    abstention_rate,
    make_selective_scorer,
    risk_coverage_scorer,
    rmse_reject_scorer,
)

SCORING = {
    "cost": make_selective_scorer(abstention_cost, cost=0.5),
    "rate": make_selective_scorer(abstention_rate),
    "aurc": risk_coverage_scorer,
    "area": rmse_reject_scorer,
}
GRID = [{"model__max_abstention": [0.0, 0.3]}, {"model__max_rmse": [0.45, 10.0]}]


def draw(n_rows):
    """Three rows in ten are twenty times as noisy, in stretches of the stream."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=n_rows), np.arange(n_rows) % 100 / 100])
    return X, X[:, 0] + rng.normal(0, np.where(X[:, 1] < 0.7, 0.1, 2))


@pytest.mark.parametrize(
    ("model", "cv", "n_rows"),
    [
        (AbstainingRegressor(max_epochs=5, random_state=0), KFold(2), 400),
        (OnlineRejectingRegressor(), TimeSeriesSplit(2), 3000),
    ],
    ids=["batch", "stream"],
)
@pytest.mark.filterwarnings("ignore::skreject.UnmetTargetWarning")
def test_a_search_over_targets_through_a_pipeline(model, cv, n_rows):
    X, y = draw(n_rows)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    search = GridSearchCV(pipeline, GRID, scoring=SCORING, refit="cost", cv=cv, error_score="raise")
    results = search.fit(X, y).cv_results_
    never, by_rate, by_rmse, loose = -results["mean_test_rate"]
    assert never == 0
    assert by_rate == pytest.approx(0.3, abs=0.07)
    assert by_rmse > 0.15 > 0.03 > loose
    assert search.best_index_ in (1, 2)
    assert predict_abstain(search, X).shape == (n_rows,)

    # The second search meets workers that have already trained.
    for _ in range(2):
        parallel = clone(search).set_params(n_jobs=2, refit=False).fit(X, y).cv_results_
        for name in SCORING:
            assert_array_equal(parallel[f"mean_test_{name}"], results[f"mean_test_{name}"])
