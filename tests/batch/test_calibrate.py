"""`calibrate` changes the targets without training, and remembers its rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skreject import UnmetTargetWarning, calibrate
from tests.batch.common import both, data_u, network, quietly


@both
def test_the_latest_calibration_rows_are_kept(make):
    model = make(max_rmse=0.6).fit(*data_u(1000))
    assert model.targets_met_
    X, y = data_u(500, seed=1)
    with pytest.warns(UnmetTargetWarning):
        calibrate(model, X, y + 3)
    model, threshold = pickle.loads(pickle.dumps(model)), model.threshold_
    with pytest.warns(UnmetTargetWarning):
        calibrate(model)
    assert (model.threshold_, model.targets_met_) == (threshold, False)


@pytest.mark.parametrize("fresh", [(), data_u(300, seed=2)], ids=["held out", "fresh"])
def test_the_paper_s_rule_stays_while_its_targets_do(fresh):
    X = data_u(1000, seed=1)[0]
    with quietly():
        model = network(decision="gate", max_abstention=0.3).fit(*data_u(1000))
        before = model.score_samples(X)
        assert_array_equal(calibrate(model, *fresh).score_samples(X), before)
    moved = calibrate(model.set_params(max_abstention=0.6), *fresh).score_samples(X)
    assert np.mean(moved < 0) == pytest.approx(0.6, abs=0.07)
    assert np.ptp(moved - before) < 1e-9
