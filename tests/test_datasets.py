import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from skreject.datasets import make_chaotic_stream, make_hill, make_next_step

NAMES = ["lorenz-roessler", "roessler-lorenz", "tinkerbell-duffing", "duffing-tinkerbell"]


def flow(field, time):
    return lambda s: solve_ivp(lambda _, v: field(*v), (0, time), s, rtol=1e-9, atol=1e-9).y[:, -1]


STEPS = {
    "lorenz": flow(lambda x, y, z: [10 * (y - x), 28 * x - x * z - y, x * y - 8 * z / 3], 0.01),
    "roessler": flow(lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + x * z - 5.7 * z], 0.1),
    "duffing": lambda s: [s[1], -0.2 * s[0] + 2.75 * s[1] - s[1] ** 3],
    "tinkerbell": lambda s: [
        s[0] ** 2 - s[1] ** 2 + 0.9 * s[0] - 0.6013 * s[1],
        2 * s[0] * s[1] + 2 * s[0] + 0.5 * s[1],
    ],
}


@pytest.mark.parametrize("name", NAMES)
def test_a_chaotic_stream_switches_and_comes_back(name):
    X, y = make_chaotic_stream(name, 50, random_state=0)
    outer, inner = (STEPS[system] for system in name.split("-"))
    for t, step in ((0, outer), (48, outer), (50, inner), (98, inner), (100, outer), (149, outer)):
        assert_allclose(y[t], step(X[t]), atol=5e-3)
    assert_allclose(X[100], outer(X[49]), atol=5e-3)
    assert_array_equal(X[1:], y[:-1])
    assert not np.shares_memory(X, y)


@pytest.mark.parametrize("name", NAMES[::2])
def test_every_seed_starts_somewhere_else_on_the_attractor(name):
    streams = np.array([make_chaotic_stream(name, 200, random_state=s)[0] for s in range(30)])
    assert np.abs(streams).max() < 60
    assert streams[:, 0, 0].std() > 0.2
    assert_array_equal(streams[3], make_chaotic_stream(name, 200, random_state=3)[0])


def test_next_step_hand_values():
    series = np.arange(12).reshape(6, 2)
    X, y = make_next_step(series, lags=2, horizon=3)
    assert X.tolist() == [[0, 1, 2, 3], [2, 3, 4, 5]]
    assert y.tolist() == [[8, 9], [10, 11]]


def test_next_step_shares_no_memory():
    series = np.arange(5.0)
    assert not any(np.shares_memory(series, part) for part in make_next_step(series))


def test_hill_is_the_printed_equation():
    X, y, truth = make_hill(20_000, return_truth=True, random_state=0)
    assert_array_equal(truth.outlier, np.abs(X[:, 1]) > 2)
    assert truth.outlier.mean() == pytest.approx(0.28, abs=0.015)
    middle = ~truth.outlier & (np.abs(X[:, 0] - 10) < 0.05)
    assert_allclose(truth.mean[middle], 20, atol=0.2)
    assert np.std((y - truth.mean) / truth.std) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_chaotic_stream("lorenz"), "name must be one of"),
        (lambda: make_chaotic_stream(segment_size=10**12), "segment_size must be"),
        (lambda: make_chaotic_stream(random_state="a"), "random_state must be"),
        (lambda: make_next_step([1, 2, 3], lags=0), "lags must be"),
        (lambda: make_next_step([1, 2, 3], horizon=0), "horizon must be"),
        (lambda: make_next_step([1, 2, 3], 2, 2), "at least lags . horizon = 4 steps; got 3"),
        (lambda: make_next_step([1, np.nan, 3]), "series must be finite"),
        (lambda: make_hill(0), "n_samples must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
