"""What intervals, reasons, explanations and `monitor` promise, for every estimator and wrapper."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skreject
from skreject._unwrap import unwrap
from tests.contract.models import MODELS, X_NEW, assert_agree, fit, fitted, outputs, y
from tests.contract.test_contract import ORDINARY, rows_of, seeded

every_model = pytest.mark.parametrize("name", MODELS)


@every_model
@seeded(8)
@given(rows=rows_of(*ORDINARY, st.floats(-1e30, 1e30)))
def test_assess_agrees_with_each_call_and_gives_every_refusal_a_reason(name, rows):
    said, expected = skreject.assess(fitted(name), rows), outputs(fitted(name), rows)
    assert_agree({key: getattr(said, key) for key in expected}, expected)
    assert_array_equal(said.reason != "", said.abstain)
    assert set(said.column) <= {None, 0, 1}


@pytest.mark.parametrize("name", ["network", "selective", "certified", "risk", "target_transform"])
@seeded(8)
@given(rows=rows_of(*ORDINARY), levels=st.lists(st.floats(0.01, 0.999), min_size=2, max_size=2))
def test_intervals_nest(name, rows, levels):
    inner, outer = (skreject.predict_interval(fitted(name), rows, p) for p in sorted(levels))
    ends = np.array([outer[0], *inner, outer[1]])
    assert np.isfinite(ends).all()
    assert (np.diff(ends, axis=0) >= -1e-12).all()


@pytest.mark.parametrize("name", ["selective", "risk"])
def test_intervals_follow_the_units(name):
    scaled = fit(MODELS[name], y=1024 * y).predict_interval(X_NEW)
    assert_allclose(np.divide(scaled, 1024), fitted(name).predict_interval(X_NEW), atol=1e-3)


@pytest.mark.parametrize("target", ["tolerance", "relative_tolerance"])
@pytest.mark.parametrize("name", ["network", "selective"])
def test_a_looser_tolerance_refuses_a_subset(name, target):
    model = copy.deepcopy(fitted(name)).set_params(max_abstention=None)
    refused = [
        skreject.calibrate(model.set_params(**{target: limit})).predict_abstain(X_NEW).astype(int)
        for limit in (0.05, 0.1, 0.2, 0.4, 0.8)
    ]
    assert (np.diff(refused, axis=0) <= 0).all()
    assert refused[0].sum() > refused[-1].sum()


@every_model
def test_explain_and_monitor_change_no_state(name):
    model = fitted(name)
    before = pickle.dumps(unwrap(model).estimator)
    effect = skreject.explain(model, X_NEW)
    assert effect.shape == X_NEW.shape
    assert np.isfinite(effect).all()
    assert skreject.monitor(model, X_NEW).abstention == skreject.assess(model, X_NEW).abstain.mean()
    assert "measured RMSE" in str(skreject.monitor(model, X_NEW, 2 * X_NEW[:, 0]))
    assert pickle.dumps(unwrap(model).estimator) == before
