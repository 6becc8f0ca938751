"""Estimators for streams."""

from skreject._online.bridge import to_river
from skreject._online.decision import Decision
from skreject._online.knn import WindowedKNeighborsRegressor
from skreject._online.regressor import OnlineRejectingRegressor
from skreject._online.replay import prequential
from skreject._online.sweep import sweep_rejectors

__all__ = [
    "Decision",
    "OnlineRejectingRegressor",
    "WindowedKNeighborsRegressor",
    "prequential",
    "sweep_rejectors",
    "to_river",
]
