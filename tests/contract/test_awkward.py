"""Awkward data for the batch estimators: the result is right, or the error is clear."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.contract.models import BATCH, X_NEW, X, assert_sound, fit, fitted, outputs, y

every_model = pytest.mark.parametrize("name", BATCH)
FEWEST_ROWS = {"network": 1, "gate": 1, "selective": 2, "certified": 3}
NOON = 1.7e18  # in nanoseconds


@every_model
@pytest.mark.parametrize("n_rows", range(1, 11))
def test_a_few_rows(name, n_rows):
    if n_rows < FEWEST_ROWS[name]:
        with pytest.raises(ValueError, match="got 1 sample"):
            fit(BATCH[name], X[:n_rows], y[:n_rows])
        return
    said = outputs(fit(BATCH[name], X[:n_rows], y[:n_rows]), np.vstack([X[:n_rows], [1e6, 1e6]]))
    assert_sound(said, (n_rows + 1,))
    assert np.abs(said["prediction"][:-1] - y[:n_rows]).max() < 3
    assert said["abstain"][-1] or name == "gate"


@every_model
def test_more_features_than_rows(name):
    rows = np.random.default_rng(0).normal(size=(60, 30))
    said = outputs(fit(BATCH[name], rows[:12], rows[:12, 0]), rows[12:])
    assert_sound(said, (48,))
    error = np.sqrt(np.mean((said["prediction"] - rows[12:, 0]) ** 2))
    assert error < 1.5
    # So few rows are fitted exactly, which must not pass for certainty.
    assert np.median(said["std"]) > error / 3 or name == "gate"


def gaps(rows):
    return np.full(len(rows), np.nan)


@every_model
@pytest.mark.parametrize(
    "column",
    [
        pytest.param(lambda rows: np.full(len(rows), 0.1), id="constant"),
        pytest.param(lambda rows: np.zeros(len(rows)), id="zero"),
        pytest.param(lambda rows: np.full(len(rows), -1e30), id="huge_constant"),
        pytest.param(lambda rows: rows[:, 0], id="duplicate"),
        pytest.param(gaps, id="missing"),
        pytest.param(lambda rows: 1e30 * rows[:, 1], id="huge"),
        pytest.param(lambda rows: 1e-30 * rows[:, 1], id="tiny"),
        pytest.param(lambda rows: NOON + 6e10 * rows[:, 1], id="timestamp"),
    ],
)
def test_an_awkward_column_does_no_harm(name, column):
    def widen(rows):
        return np.column_stack([rows[:, 0], column(rows)])

    said = outputs(fit(BATCH[name], widen(X), 2 * X[:, 0] + (y - 2 * X[:, 0]) / 4), widen(X_NEW))
    assert_sound(said, (len(X_NEW),))
    assert np.sqrt(np.mean((said["prediction"] - 2 * X_NEW[:, 0]) ** 2)) < 0.15
    assert said["abstain"].mean() < 0.6


@every_model
@pytest.mark.parametrize("value", [np.nan, 0.1])
def test_with_nothing_to_go_by_it_predicts_the_mean(name, value):
    rows = np.full_like(X, value)
    said = outputs(fit(BATCH[name], rows, y), rows[:2])
    assert_sound(said, (2,))
    assert_allclose(said["prediction"], y.mean(), atol=0.15)
    assert name == "gate" or said["std"] == pytest.approx(y.std(), rel=0.25)


@every_model
@pytest.mark.parametrize("label", [0.0, 3.0, 0.1, -1e30, 1e-30])
def test_constant_labels(name, label):
    said = outputs(fit(BATCH[name], X, np.full(len(X), label)), np.vstack([X_NEW, [1e6, 1e6]]))
    assert_sound(said, (len(X_NEW) + 1,))
    assert_allclose(said["prediction"][:-1], label, atol=1e-12 * (abs(label) or 1), rtol=0)
    assert said["abstain"][-1] or name == "gate"


@pytest.mark.parametrize("name", ["network", "selective"])
def test_timestamps_carry_their_signal(name):
    def stamp(rows):
        return (NOON + 6e10 * rows).astype(np.int64)

    found, plain = outputs(fit(BATCH[name], stamp(X)), stamp(X_NEW)), outputs(fitted(name), X_NEW)
    assert_allclose(found["prediction"], plain["prediction"], atol=0.05)
    assert np.mean(found["abstain"] == plain["abstain"]) > 0.85


@pytest.mark.parametrize("hold", [pd.DataFrame, np.array])
def test_dates_carry_their_signal(hold):
    def dates(rows):
        return hold((6e10 * rows).astype(np.int64).astype("M8[ns]"))

    prediction = fit(BATCH["network"], dates(X)).predict(dates(X_NEW))
    assert np.corrcoef(prediction, X_NEW[:, 0])[0, 1] > 0.95
