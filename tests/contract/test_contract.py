"""What every estimator, rejector and wrapper promises."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

import skreject
from skreject._unwrap import unwrap
from tests.contract.models import (
    CLASSES,
    MODELS,
    WRAPPED,
    X_NEW,
    X,
    assert_agree,
    assert_sound,
    fit,
    fitted,
    outputs,
    y,
)

ALL = MODELS | CLASSES
every_model = pytest.mark.parametrize("name", ALL)


def seeded(n_examples):
    return settings(derandomize=True, max_examples=n_examples, deadline=None, database=None)


def rows_of(*values):
    return arrays(float, st.tuples(st.integers(1, 8), st.just(2)), elements=st.one_of(*values))


ORDINARY = (st.floats(0, 1), st.floats(-3, 3), st.just(np.nan))


@every_model
@seeded(15)
@given(rows=rows_of(*ORDINARY, st.floats(-1e99, 1e99)))
def test_any_rows_get_sound_answers_and_change_no_state(name, rows):
    model = fitted(name)
    before = pickle.dumps(model)
    assert_sound(outputs(model, rows), (len(rows),))
    assert pickle.dumps(model) == before


@every_model
@seeded(8)
@given(rows=rows_of(*ORDINARY), others=rows_of(*ORDINARY, st.floats(-1e30, 1e30)))
def test_a_row_is_judged_alone(name, rows, others):
    among = outputs(fitted(name), np.vstack([others, rows[::-1], X]))
    mine = {key: values[len(others) : -len(X)][::-1] for key, values in among.items()}
    assert_agree(mine, outputs(fitted(name), rows))


@every_model
def test_one_row_keeps_its_axis(name):
    assert_sound(outputs(fitted(name), [[0.2, 0.9]]), (1,))


@pytest.mark.parametrize("name", [name for name in ALL if name not in WRAPPED])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_outputs_are_shaped_like_a_matrix_of_labels(name, n_outputs):
    model = fit(ALL[name], X, np.column_stack([y, -y])[:, :n_outputs])
    for n_rows in (1, 2, 3):
        assert_sound(outputs(model, X_NEW[:n_rows]), (n_rows, n_outputs))


@pytest.mark.parametrize("name", MODELS)
def test_the_methods_and_functions_agree(name):
    model = fitted(name)
    said = outputs(model, X_NEW)
    blanked = np.where(said["abstain"], np.nan, said["prediction"])
    assert_array_equal(skreject.predict_selective(model, X_NEW), blanked)
    if name not in WRAPPED:
        assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)))
        assert_array_equal(model.predict_abstain(X_NEW), said["abstain"])
        if "std" in said:
            assert_array_equal(model.predict_std(X_NEW), said["std"])
            assert_array_equal(model.predict(X_NEW, return_std=True)[0], said["prediction"])


@every_model
def test_arrays_are_neither_changed_nor_shared(name):
    given = [X.copy(), y.copy(), X_NEW.copy()]
    model = fit(ALL[name], *given[:2])
    said = outputs(model, given[2])
    for array, original in zip(given, (X, y, X_NEW), strict=True):
        assert_array_equal(array, original)
    before = pickle.dumps(model)
    for array in (*given, *said.values()):
        array[:] = 0
    assert pickle.dumps(model) == before
    assert_agree(outputs(model, X_NEW), outputs(fitted(name), X_NEW), 0)


@every_model
@seeded(3)
@given(
    units=arrays(float, 3, elements=st.floats(-30, 30).map(lambda power: 10**power), unique=True),
    origins=arrays(float, 3, elements=st.floats(-1000, 1000), unique=True),
)
def test_units_and_origin_change_nothing(name, units, origins):
    def move(values, part):
        return (values + origins[part]) * units[part]

    model = clone(ALL[name])
    if name == "certified":
        model.tolerance *= units[2]
    said = outputs(fit(model, move(X, [0, 1]), move(y, 2)), move(X_NEW, [0, 1]))
    said["prediction"] = said["prediction"] / units[2] - origins[2]
    if "std" in said:
        said["std"] /= units[2]
    assert_agree(said, outputs(fitted(name), X_NEW), 1e-5)


@pytest.mark.parametrize("name", ["network", "selective", "target_transform", "frozen"])
@pytest.mark.parametrize("fresh", [(), (X[:50] ** 2, y[:50])], ids=["held_out", "fresh"])
@seeded(8)
@given(rates=st.lists(st.floats(0, 1, exclude_max=True), min_size=2, max_size=2))
def test_a_larger_rate_refuses_a_superset(name, fresh, rates):
    model = copy.deepcopy(fitted(name))
    rows = np.vstack([X_NEW, 2 * X_NEW])
    masks = []
    for rate in sorted(rates):
        unwrap(model).estimator.max_abstention = rate
        masks.append(skreject.predict_abstain(skreject.calibrate(model, *fresh), rows))
    assert (masks[0] <= masks[1]).all()
    assert_array_equal(model.predict(rows), fitted(name).predict(rows))


batch_models = pytest.mark.parametrize(
    "name", ["network", "gate", "selective", "target_transform", "frozen"]
)


@batch_models
@seeded(10)
@given(
    rows=rows_of(*ORDINARY, st.floats(-1e99, 1e99)),
    levels=st.lists(st.floats(1e-6, 1 - 1e-6), min_size=2, max_size=2),
)
def test_batch_intervals_nest_and_exactly_the_refused_rows_have_a_reason(name, rows, levels):
    inner, outer = (skreject.assess(fitted(name), rows, level) for level in sorted(levels))
    ends = np.array([outer.lower, inner.lower, inner.upper, outer.upper])
    assert np.isfinite(ends).all()
    assert (ends[:-1] <= ends[1:]).all()
    assert_array_equal(inner.reason == "", ~skreject.predict_abstain(fitted(name), rows))


@batch_models
@seeded(2)
@given(unit=st.floats(-30, 30).filter(bool).map(lambda power: 10**power))
def test_batch_intervals_follow_the_units(name, unit):
    ends = skreject.predict_interval(fit(ALL[name], X, y * unit), X_NEW)
    expected = skreject.predict_interval(fitted(name), X_NEW)
    np.testing.assert_allclose(np.divide(ends, unit), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["network", "selective"])
@pytest.mark.parametrize("kind", ["tolerance", "relative_tolerance"])
@seeded(10)
@given(sizes=st.lists(st.floats(1e-3, 3), min_size=2, max_size=2))
def test_a_looser_batch_tolerance_refuses_a_subset(name, kind, sizes):
    model, rows = copy.deepcopy(fitted(name)), np.vstack([X_NEW, 2 * X_NEW])
    model.max_abstention = None
    tight, loose = (
        skreject.calibrate(model.set_params(**{kind: size})).score_samples(rows)
        for size in sorted(sizes)
    )
    assert ((loose < 0) <= (tight < 0)).all()


@pytest.mark.parametrize("name", ["network", "selective", "certified", "risk", *WRAPPED])
def test_a_far_row_is_trusted_least_and_refused(name):
    said = outputs(fitted(name), np.vstack([X_NEW, [1e6, 1e6], [0.5, -40]]))
    assert said["abstain"][-2:].all()
    assert said["score"][-2:].max() < said["score"][:-2].min()


@pytest.mark.parametrize("name", ["network", "selective", "risk", "loop_data"])
def test_a_rate_of_zero_answers_even_a_far_row(name):
    model = fit(clone(MODELS[name]).set_params(max_abstention=0))
    far, near = model.score_samples([[1e90, -1e90], [0.5, 0.2]])
    assert near > far >= 0


@every_model
def test_a_pickle_and_a_second_fit_change_nothing(name):
    model = pickle.loads(pickle.dumps(fitted(name)))
    expected = outputs(fitted(name), X_NEW)
    assert_agree(outputs(model, X_NEW), expected, 0)
    assert_agree(outputs(model.fit(X[::-2], -y[::-2]).fit(X, y), X_NEW), expected, 0)


@pytest.mark.parametrize("name", CLASSES)
def test_an_unfitted_model_says_so(name):
    model = CLASSES[name]
    for method in ("predict", "predict_std", "predict_abstain", "score_samples"):
        if hasattr(model, method):
            with pytest.raises(NotFittedError):
                getattr(model, method)(X)


def test_the_suite_holds_every_estimator():
    public = [getattr(skreject, name) for name in skreject.__all__ if name.endswith("Regressor")]
    assert {type(model) for model in CLASSES.values()} == set(public)
