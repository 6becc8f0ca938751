import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import monitor
from skreject._bounds import LEEWAY
from skreject._monitor import _too_many
from tests.known_truth import KnownTruth, draw, with_share_refused

X, y = draw(np.random.default_rng(0), 2000)
X_new, y_new = draw(np.random.default_rng(1), 500)


@pytest.mark.parametrize("noise", ["normal", "t(4)", "lognormal"])
def test_few_false_alarms_and_few_missed_changes(noise):
    rng, ok = np.random.default_rng(0), []
    for _ in range(100):
        model = KnownTruth(0.1).fit(*draw(rng, 2000, noise))
        model.set_params(max_rmse=model._promise().rmse[0])
        X, y = draw(rng, 500, noise)
        batches = (X, y), (with_share_refused(rng, model, 0.2, 500),), (X, 1.3 * y)
        ok.append([monitor(model, *batch).ok for batch in batches])
    as_trained, doubled, larger = np.mean(ok, axis=0)
    assert as_trained >= 0.9
    assert max(doubled, larger) <= 0.1


@pytest.mark.parametrize(("n_rows", "share"), [(500, 0.1), (2000, 0.3), (100, 0.02)])
def test_a_well_known_share_alarms_at_the_binomial_quantile(n_rows, share):
    def first_alarm(n_fit):
        batches = np.arange(n_rows) < np.arange(n_rows + 1)[:, None]
        return np.argmax([_too_many(batch, share, n_fit, 0.025) for batch in batches])

    exact = binom.isf(0.025, n_rows, share * (1 + LEEWAY)) + 1
    assert exact <= first_alarm(1e8) <= exact + 1
    assert first_alarm(n_rows / 5) > exact + 1


def test_the_figures_are_those_of_the_batch():
    model = KnownTruth(tolerance=2).fit(X, y)
    before = pickle.dumps(model)
    report, answered = monitor(model, X_new, y_new), ~model.predict_abstain(X_new)
    lower, upper = model.predict_interval(X_new)
    assert (report.ok, report.n_rows, report.columns) == (True, 500, {})
    assert report.abstention == report.reasons["noise"] == np.mean(~answered)
    assert_allclose(report.rmse**2, np.mean(y_new[answered] ** 2))
    assert_allclose(report.expected_rmse**2, np.mean(model.predict_std(X_new)[answered] ** 2))
    assert report.miss_rate == np.mean(np.abs(y_new[answered]) > 2)
    assert report.interval_coverage == np.mean((lower <= y_new) & (y_new <= upper))
    assert pickle.dumps(model) == before
    unlabelled = monitor(model, X_new)
    assert (unlabelled.rmse, unlabelled.miss_rate) == (None, None)
    assert "Pass y" in str(unlabelled)


def test_a_broken_column_is_named_although_the_total_looks_usual():
    frame, broken = (pd.DataFrame(rows, columns=["size", "age"]) for rows in (X, X_new))
    broken.loc[:9, "age"] = -999
    report = monitor(make_pipeline(StandardScaler(), KnownTruth()).fit(frame, y), broken)
    assert report.columns == {"age": 0.02}
    (finding,) = report.findings
    assert '"outside"' in finding
    assert "'age' (2.0%)" in finding
    assert str(report).startswith("500 rows: not as the fit promised.")


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        ({"max_rmse": 1.0}, "max_rmse is 1."),
        ({"max_rmse": [5, 1.0]}, "in output 1, where max_rmse is 1."),
        ({"tolerance": 1, "max_miss_rate": 0.2}, "max_miss_rate is 20.0%"),
    ],
)
def test_each_target_is_tested(targets, words):
    rng = np.random.default_rng(0)
    model = KnownTruth(**targets).fit(*draw(rng, 2000, n_outputs=2))
    (finding,) = monitor(model, *draw(rng, 500, n_outputs=2)).findings
    assert words in finding


def test_one_huge_error_is_a_finding():
    labels = y_new.copy()
    labels[X_new[:, 0].argmin()] = 1e4
    (finding,) = monitor(KnownTruth().fit(X, y), X_new, labels).findings
    assert "RMSE" in finding


def test_a_target_transform_is_judged_in_its_own_units():
    model = TransformedTargetRegressor(KnownTruth(), func=np.log, inverse_func=np.exp)
    report = monitor(model.fit(X, np.exp(y)), X_new, np.exp(y_new))
    assert_allclose(report.rmse, monitor(KnownTruth().fit(X, y), X_new, y_new).rmse)
    assert "transformed" in str(report)


def test_one_row_no_answers_and_labels_without_noise():
    model = KnownTruth(tolerance=1).fit(X, y)
    assert monitor(model, X_new[:1], y_new[:1]).ok
    report = monitor(model, X_new + 20, y_new)
    assert not report.ok
    assert np.isnan([*report.rmse, report.miss_rate]).all()
    assert "none" in str(report)
    exact = KnownTruth().fit(X, 0 * y)
    assert monitor(exact, X_new, 0 * y_new).ok
    assert not monitor(exact, X_new, y_new).ok


def test_clear_errors():
    model = KnownTruth().fit(X, y)
    with pytest.raises(ValueError, match="y must have 500 rows"):
        monitor(model, X_new, y)
    with pytest.raises(ValueError, match=r"y must be of shape \(500,\)"):
        monitor(model, X_new, X_new)
    with pytest.raises(ValueError, match="reject option"):
        monitor(Ridge().fit(X, y), X_new)
