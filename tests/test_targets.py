from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skreject._storage import pack, unpack
from skreject._targets import Targets


def targets(n_outputs=None, **parameters):
    return Targets.of(SimpleNamespace(**parameters), n_outputs)


@pytest.mark.parametrize("limits", [[1, 2], (1, 2), np.array([1, 2]), pd.Series([1.0, 2.0])])
def test_a_list_is_copied_in_any_form(limits):
    found = targets(2, max_rmse=limits, tolerance=np.float32(0.5))
    assert unpack(pack(found)) == found == Targets(max_rmse=(1.0, 2.0), tolerance=0.5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_miss_rate": 0.1}, "max_miss_rate=0.1 needs tolerance or relative_tolerance"),
        ({"max_miss_rate": 0.1, "tolerance": 1, "max_rmse": 2}, "max_miss_rate=0.1 and max_rmse=2"),
        ({"max_miss_rate": 1, "tolerance": 1}, r"max_miss_rate must be a number in \(0, 1\)"),
        ({"max_abstention": 1}, "max_abstention must be"),
        ({"tolerance": [1, 2, 3]}, r"tolerance must be .* each output \(2\)"),
        ({"tolerance": [1, -2]}, r"tolerance\[1\] must be"),
        ({"relative_tolerance": "10%"}, "relative_tolerance must be .*got '10%'"),
        ({"max_rmse": np.nan}, "max_rmse must be"),
        ({"max_rmse": []}, "max_rmse must be"),
    ],
)
def test_bad_targets_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        targets(2, **parameters)


def test_a_number_limits_the_root_of_the_loss_and_a_list_each_output():
    y, prediction = np.zeros((4, 2)), np.array([[1.4, 0], [1.5, 0], [1, 1], [np.nan, 0]])
    assert_array_equal(targets(tolerance=1).misses(y, prediction), [False, True, False, True])
    assert_array_equal(targets(tolerance=[1, 1]).misses(y, prediction), [True, True, False, True])


@pytest.mark.parametrize("absolute", [None, 0.3, [0.1, 0.8]])
def test_a_relative_tolerance_is_that_of_isclose(absolute):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(200, 2))
    prediction = y + rng.normal(0, 0.4, y.shape)
    close = np.isclose(prediction, y, rtol=0.5, atol=np.array(absolute or 0))
    found = targets(tolerance=absolute, relative_tolerance=0.5).misses(y, prediction)
    assert_array_equal(found, ~close.all(axis=1))
