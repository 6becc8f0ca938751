"""Effects shared by rows of one value: against brute force, and through the estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

from skreject._batch.effects.factors import ANY_OTHER, Factor, KnownValues, correct
from skreject._batch.effects.random_effects import fit_factors
from skreject._storage import pack, unpack
from tests.batch.common import network, rms

SMALL = {"hidden_layer_sizes": (16,), "n_members": 5}


def products(n_rows, seed, n_levels=400, first=0):
    """A product number, which moves the label by 1 in no order, a size, and noise of 0.3."""
    rng = np.random.default_rng(seed)
    number, size = rng.integers(n_levels, size=n_rows), rng.random(n_rows)
    effect = np.random.default_rng(first).normal(size=n_levels)[number]
    return np.column_stack([0.1 * number + first, size]), effect + size + rng.normal(0, 0.3, n_rows)


def fit(features, errors, cluster=None):
    errors = errors.reshape(len(errors), -1)
    cluster = np.arange(len(errors)) if cluster is None else cluster
    return fit_factors(features, errors, np.ones(len(errors)), cluster)


def test_a_training_row_gets_what_the_other_units_say():
    X, y = products(1200, 0)
    cluster = np.arange(1200) // 40
    (factor,), own = fit(X, y - X[:, 1], cluster)
    same = X[:, [0]] == X[:, 0]
    new = correct([factor], X, 1).shift[:, 0]
    prior = np.median(same @ (y - X[:, 1]) / new - same.sum(axis=1))
    # The best linear predictor shrinks by the noise's variance over the effects', which is 0.09.
    assert 0.04 < prior < 0.2
    others = same & (cluster[:, None] != cluster)
    assert_allclose(own.shift[:, 0], others @ (y - X[:, 1]) / (others.sum(axis=1) + prior), 0, 1e-5)
    assert (own.inflation[~others.any(axis=1)] > 2).all()


@pytest.mark.parametrize("seed", range(5))
def test_independent_errors_have_no_effects(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.integers(3, 500, 12), size=(2000, 12)).astype(float)
    assert fit(X, rng.standard_t(2, 2000))[0] == []


def test_relatives_do_not_vouch_for_their_value():
    X, y = products(1200, 0)
    assert fit(X, y, np.rint(10 * X[:, 0]).astype(int))[0] == []


def test_a_feature_has_an_effect_in_the_output_that_shows_it():
    rng = np.random.default_rng(0)
    X, table = rng.integers(225, size=(2000, 3)), rng.normal(size=225)
    truth = np.column_stack([table[X[:, 2]], np.zeros(2000)])
    factors, _ = fit(X * 1.0, truth + rng.normal(0, 0.5, truth.shape))
    assert [value.feature for value in factors[0].values] == [2]
    shift = correct(factors, X * 1.0, 2).shift
    assert rms(shift[:, 0] - truth[:, 0]) < 0.25
    assert not shift[:, 1].any()


def test_a_stored_effect_of_a_pair_of_features_is_found():
    # Format 2 had such effects. A key is the first place times 5, plus the second.
    known = [KnownValues.fit(j, np.array([0.0, 1.0])) for j in (0, 1)]
    effect = np.array([[7.0], [9.0], [0.0]])
    factor = Factor(known, np.array([1 * 5 + 3, 3 * 5 + 1, ANY_OTHER]), effect, 0 * effect)
    rows = np.array([[0.0, 1], [1, 0], [1, 1], [0, 2]])
    assert_array_equal(correct([factor], rows, 1).shift[:, 0], [7, 9, 0, 0])


def test_a_value_is_known_up_to_rounding_and_a_gap_is_a_value():
    known = KnownValues.fit(0, np.array([0.1, 0.2, 0.3, np.nan]))
    asked = np.array([np.nan, 0.1, np.float32(0.2), 0.1 + 0.2, 0.15, -5, 5])
    assert_array_equal(known.place(asked), [1, 3, 5, 7, 4, 2, 8])


@pytest.fixture(scope="module")
def model():
    return network(**SMALL).fit(*products(2000, 0))


def test_the_effects_bring_the_error_near_the_noise(model):
    X, y = products(2000, 1)
    prediction, std = model.predict(X, return_std=True)
    assert_array_equal(model.predict(X), prediction)
    assert rms(y - prediction) < 0.48
    assert rms((y - prediction) / std) == pytest.approx(1, abs=0.15)
    assert_allclose(model.predict(X.astype(np.float32)), prediction, atol=0.02)
    assert rms(y - network(n_neighbors=0, **SMALL).fit(*products(2000, 0)).predict(X)) > 0.6


def test_a_value_that_training_lacked_is_less_sure(model):
    X, y = products(2000, 1, first=7)
    X[:, 0] -= 6.95
    prediction, std = model.predict(X, return_std=True)
    assert rms((y - prediction) / std) < 1.3
    assert model.predict_abstain(X).mean() > 0.9


def test_an_effect_does_not_make_a_price_negative():
    X, y = products(2000, 0)
    model = network(**SMALL).fit(X, np.exp(y))
    assert any(factor.effect.any() for factor in model._model_.factors)
    assert model.predict(products(2000, 1)[0]).min() > 0


def test_learners_that_are_fitted_again_get_no_effects_from_their_old_errors():
    model = network(cv=TimeSeriesSplit(5), **SMALL).fit(*products(2000, 0))
    assert not any(factor.effect.any() for factor in model._model_.factors)


def test_a_flag_with_gaps_has_no_other_values():
    known = KnownValues.fit(0, np.array([1, np.nan]))
    assert_array_equal(known.place(np.array([np.nan, 0, 1, 7])), [1, 2, 3, 4])


def test_damaged_levels_are_noticed(model):
    state = pack(model._model_)
    state["factors"][0]["values"][0]["feature"] = 9
    with pytest.raises(ValueError, match="names a feature that is missing"):
        unpack(state)
    state = pack(model._model_.factors[0])
    with pytest.raises(ValueError, match="not sorted"):
        unpack(state | {"keys": state["keys"][::-1]})
