"""scikit-learn regressors that can say "I don't know"."""

from skreject._batch.abstaining import AbstainingRegressor
from skreject._batch.certified import CertifiedRegressor
from skreject._batch.selective import SelectiveRegressor
from skreject._contract import UnmetTargetWarning
from skreject._online import (
    OnlineRejectingRegressor,
    WindowedKNeighborsRegressor,
    prequential,
    sweep_rejectors,
    to_river,
)
from skreject._wrapped import calibrate, predict_abstain, predict_selective, predict_std

__version__ = "0.1.0"

__all__ = [
    "AbstainingRegressor",
    "CertifiedRegressor",
    "OnlineRejectingRegressor",
    "SelectiveRegressor",
    "UnmetTargetWarning",
    "WindowedKNeighborsRegressor",
    "calibrate",
    "predict_abstain",
    "predict_selective",
    "predict_std",
    "prequential",
    "sweep_rejectors",
    "to_river",
]
