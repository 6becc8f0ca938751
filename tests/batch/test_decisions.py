"""From an estimate to a decision, for a model that says whatever it is handed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skreject import calibrate
from skreject._assessment import NO_COLUMN, NOISE, UNFAMILIAR
from skreject._batch.base import BatchRegressor
from skreject._batch.calibration.grouping import ColumnValues
from skreject._batch.calibration.rows import CalibrationRows
from skreject._batch.estimate import Estimate
from skreject._contract import fresh_fit


class Echo(BatchRegressor):
    """A row is a prediction, a deviation, a log loss and a strangeness."""

    per_group = None

    def __init__(self, max_abstention=None, max_rmse=None):
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse

    def fit(self, X=None, y=None):
        ones = np.ones(30)
        X = np.column_stack([0 * ones, ones, np.linspace(-1, 1, 30), 0 * ones])
        X, labels, weight, _ = self._check_data(X, ones, None, None)
        said, columns = self._estimate(X), ColumnValues({}, {})
        self._set_calibration(CalibrationRows(said, said, labels, weight, np.arange(30), columns))
        return self

    def _estimate(self, X):
        reason, column = np.where(X[:, 3] > 0, UNFAMILIAR, NOISE), np.full(len(X), NO_COLUMN)
        said = Estimate(X[:, :1], X[:, 1:2], X[:, 2], reason, X[:, 3], column)
        return said.made_finite(mean=1.0, spread=3.0)


@pytest.mark.parametrize("targets", [{"max_rmse": 100}, {"max_abstention": 0.001}])
def test_a_target_that_every_row_meets_still_refuses_strange_rows(targets):
    score = Echo(**targets).fit().score_samples([[0, 1, 1e9, 0], [0, 1, 0, 1e-9]])
    assert np.inf > score[0] >= 0 > score[1]


@pytest.mark.parametrize(
    ("row", "prediction", "std"),
    [
        ([np.nan, 2, 0, 0], 1, 3),
        ([5, 0, 0, 0], 5, 3),
        ([5, np.nan, 0, 0], 5, 3),
        ([5, 2, np.nan, 0], 5, 2),
        ([5, 2, 0, np.nan], 5, 2),
    ],
)
def test_an_unusable_estimate_is_refused_and_falls_back_on_the_labels(row, prediction, std):
    model = Echo().fit()
    assert_array_equal(model.predict([row], return_std=True), [[prediction], [std]])
    unusable, strange = model.score_samples([row, [5, 2, 0, 1e99]])
    assert -np.inf < unusable < strange < 0


def test_a_score_of_zero_is_answered():
    model = Echo(max_abstention=0).fit()
    assert model.score_samples([[np.nan] * 4])[0] == 0
    assert not model.predict_abstain([[np.nan] * 4])[0]


def test_calibrate_checks_the_new_targets():
    model = Echo(max_abstention=0.3).fit()
    before = model.threshold_
    with pytest.raises(ValueError, match=r"max_abstention must be .*got 30"):
        calibrate(model.set_params(max_abstention=30))
    assert model.threshold_ == before


def test_an_interrupted_fit_leaves_the_model():
    model = Echo().fit()
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt), fresh_fit(model):
        raise KeyboardInterrupt
    assert vars(model).keys() == before.keys()
