import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skreject import metrics
from tests.known_truth import KnownTruth, draw

rng = np.random.default_rng(0)
X, y = draw(rng, 600, n_outputs=2)


@pytest.mark.parametrize("tolerance", [{"tolerance": [1, 2]}, {"relative_tolerance": 0.9}])
def test_weighted_metrics_match_a_count_of_repeated_rows(tolerance):
    prediction, score = y + rng.normal(size=y.shape), rng.normal(size=600).round(1)
    weight = rng.integers(3, size=600)
    rtol, atol = tolerance.get("relative_tolerance", 0), np.array(tolerance.get("tolerance", 0))
    missed = ~np.isclose(prediction, y, rtol, atol).all(axis=1).repeat(weight)
    rows, options = (y, prediction, score), tolerance | {"sample_weight": weight}
    score = score.repeat(weight)
    trusted = score >= np.sort(score)[-int(np.ceil(0.3 * len(score)))]
    assert_allclose(metrics.selective_miss_rate(*rows, **options), missed[score >= 0].mean())
    assert_allclose(
        metrics.miss_rate_at_coverage(*rows, coverage=0.3, **options), missed[trusted].mean()
    )
    assert_allclose(
        metrics.miss_cost(*rows, cost=0.2, **options), np.where(score < 0, 0.2, missed).mean()
    )


def test_no_answers_and_no_tolerance():
    with pytest.warns(UndefinedMetricWarning):
        assert metrics.selective_miss_rate([0], [0], [-1], tolerance=1) == 1
    with pytest.raises(ValueError, match="tolerance or relative_tolerance"):
        metrics.miss_rate_scorer(KnownTruth().fit(X, y), X, y)
    with pytest.raises(ValueError, match=r"tolerance\[1\] must"):
        metrics.make_selective_scorer(metrics.selective_miss_rate, tolerance=[1, -1])


def test_a_scorer_takes_the_models_tolerance_unless_it_has_its_own():
    model = make_pipeline(KnownTruth(tolerance=1)).fit(X, y)
    rows = y, model.predict(X), model.score_samples(X)
    own = metrics.make_selective_scorer(metrics.selective_miss_rate, tolerance=[2, 3])
    for scorer, tolerance in [(metrics.miss_rate_scorer, 1), (own, [2, 3])]:
        found = pickle.loads(pickle.dumps(scorer))(model, X, y)
        assert found == -metrics.selective_miss_rate(*rows, tolerance=tolerance)


def test_a_search_runs_over_tolerances():
    grid = {"tolerance": [1, [3, 3]], "relative_tolerance": [None, 0.5]}
    search = GridSearchCV(KnownTruth(), grid, scoring=metrics.miss_rate_scorer, cv=2).fit(X, y)
    assert search.best_params_ == {"tolerance": [3, 3], "relative_tolerance": 0.5}
