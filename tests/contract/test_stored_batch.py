"""What a batch model of format 1 can do beyond giving its old outputs."""

import pickle
import pickletools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

import skreject
from skreject import calibrate
from tests.contract.make_stored import FOLDER
from tests.contract.models import assert_agree, outputs
from tests.contract.test_stored import read
from tests.online.streams import data_h

NAMES = [
    path.name.split(".")[0]
    for pattern in ("network*", "gate*", "selective*", "certified")
    for path in sorted((FOLDER / "format-1").glob(f"{pattern}.pickle.gz"))
]
NO_INTERVALS = {"gate", "gate_outputs", "network_outputs", "selective_outputs"}
every_model = pytest.mark.parametrize("name", NAMES)
pytestmark = pytest.mark.filterwarnings("ignore::skreject.UnmetTargetWarning")


def stored(name):
    return read(FOLDER / "format-1" / f"{name}.pickle.gz")[:3]


def fresh_rows(model, rows, seed):
    """Rows among the fixture's ordinary ones, and labels that lie one to two deviations high."""
    rng = np.random.default_rng(seed)
    if isinstance(rows, np.ndarray):
        share = rng.uniform(size=(1500, 1))
        X = (
            share * rows[rng.integers(12, size=1500)]
            + (1 - share) * rows[rng.integers(12, size=1500)]
        )
    else:
        X = rows.iloc[rng.integers(5, len(rows), 1500)].assign(size=rng.uniform(1, 5, 1500))
    prediction, std = model.predict(X, return_std=True)
    return X, prediction + std * rng.uniform(1, 2, std.shape)


@every_model
def test_stored_again_it_names_nothing_private(name):
    texts = {
        arg for _, arg, _ in pickletools.genops(pickle.dumps(stored(name)[0])) if type(arg) is str
    }
    assert {text for text in texts if text.startswith("skreject.")} == {"skreject._contract"}


@every_model
def test_calibrating_for_the_same_targets_changes_no_decision(name):
    model, rows, expected = stored(name)
    assert_agree(outputs(calibrate(model), rows), expected, 1e-6)


@every_model
def test_it_is_assessed_explained_and_monitored(name):
    model, rows, expected = stored(name)
    said = skreject.assess(model, rows)
    assert_array_equal(said.reason != "", expected["abstain"])
    assert skreject.explain(model, rows).shape == rows.shape
    X, y = fresh_rows(model, rows, 0)
    report = skreject.monitor(model, X, y + 20 * (y - model.predict(X)))
    assert "calibrate" in str(report)
    if name in NO_INTERVALS:
        assert said.lower is None
        for call in (model.predict_interval, lambda X: skreject.predict_interval(model, X)):
            with pytest.raises(ValueError, match="fresh rows"):
                call(rows)
    else:
        assert (said.lower < said.upper).all()
        assert_array_equal(model.predict_interval(rows), [said.lower, said.upper])


@every_model
def test_fresh_rows_give_it_lopsided_intervals_and_any_tolerance(name):
    model, rows, expected = stored(name)
    model.set_params(relative_tolerance=0.5)
    with pytest.raises(ValueError, match=r"relative_tolerance.*fresh rows"):
        calibrate(model)
    assert_agree(outputs(model, rows), expected, 1e-6)
    model = calibrate(pickle.loads(pickle.dumps(calibrate(model, *fresh_rows(model, rows, 0)))))
    X, y = fresh_rows(model, rows, 1)
    said = skreject.assess(model, X)
    assert np.mean((said.lower <= y) & (y <= said.upper)) == pytest.approx(0.9, abs=0.04)
    assert np.mean(said.lower > said.prediction) > 0.95
    assert said.miss_probability.shape == (len(X),)
    assert_allclose(model.predict(rows), expected["prediction"], 1e-6)


@pytest.mark.parametrize("name", ["network", "selective", "certified"])
def test_its_own_rows_give_intervals_and_a_miss_rate(name):
    # These were fitted on 120 rows of the same data.
    model, (X, y) = stored(name)[0], data_h(3000, seed=7)
    calibrate(model.set_params(tolerance=0.6, max_miss_rate=0.3))
    said = skreject.assess(model, X, 0.8)
    missed = np.abs(y - said.prediction) > 0.6
    assert np.mean((said.lower <= y) & (y <= said.upper)) == pytest.approx(0.8, abs=0.1)
    assert said.miss_probability.mean() == pytest.approx(missed.mean(), abs=0.08)
    assert missed[~said.abstain].mean() < 0.3


def test_a_gate_keeps_the_papers_threshold_on_fresh_rows():
    model, rows, expected = stored("gate")
    assert_agree(outputs(calibrate(model, *data_h(300)), rows), expected, 1e-6)


def test_reasons_name_the_column():
    model, rows, _ = stored("selective_text_dates")
    said = skreject.assess(model, rows)
    assert (said.reason[[0, 3]] == "outside").all()
    assert said.column[[0, 3]].tolist() == ["shop", "size"]
    model, rows, _ = stored("network_contrasts")
    assert skreject.assess(model, rows).reason[-1] == "unfamiliar"


def test_per_group_takes_fresh_rows():
    model, rows, _ = stored("selective_text_dates")
    with pytest.raises(ValueError, match=r"per_group.*fresh rows"):
        calibrate(model.set_params(per_group="shop"))
    X, y = fresh_rows(model, rows, 0)
    refused = calibrate(model, X, y).predict_abstain(X)
    for shop in ("north", "south", "east"):
        assert refused[X["shop"] == shop].mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["gate", "selective"])
def test_a_new_certificate_takes_an_old_model(name):
    model = skreject.CertifiedRegressor(
        FrozenEstimator(stored(name)[0]), tolerance=0.5, relative_tolerance=0.3, max_miss_rate=0.3
    )
    with warnings.catch_warnings(action="error"):
        model.fit(*data_h(1000, seed=3))
    X, y = data_h(3000, seed=4)
    missed = np.abs(y - model.predict(X)) > 0.5 + 0.3 * np.abs(y)
    assert missed[~model.predict_abstain(X)].mean() < 0.3


def test_it_can_be_fitted_again():
    model, (X, y) = stored("selective")[0], data_h()
    assert b"format1." not in pickle.dumps(model.fit(X, y))
