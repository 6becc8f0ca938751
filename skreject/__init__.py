"""scikit-learn regressors that can say "I don't know"."""

from skreject import _migrations, _storage
from skreject._batch.abstaining import AbstainingRegressor
from skreject._batch.certified import CertifiedRegressor
from skreject._batch.selective import SelectiveRegressor
from skreject._contract import Assessment, UnmetTargetWarning
from skreject._explain import explain
from skreject._monitor import MonitorReport, monitor
from skreject._online import (
    Decision,
    OnlineRejectingRegressor,
    WindowedKNeighborsRegressor,
    prequential,
    sweep_rejectors,
    to_river,
)
from skreject._wrapped import (
    assess,
    calibrate,
    predict_abstain,
    predict_interval,
    predict_selective,
    predict_std,
)

__version__ = "0.2.0"

__all__ = [
    "AbstainingRegressor",
    "Assessment",
    "CertifiedRegressor",
    "Decision",
    "MonitorReport",
    "OnlineRejectingRegressor",
    "SelectiveRegressor",
    "UnmetTargetWarning",
    "WindowedKNeighborsRegressor",
    "assess",
    "calibrate",
    "explain",
    "monitor",
    "predict_abstain",
    "predict_interval",
    "predict_selective",
    "predict_std",
    "prequential",
    "sweep_rejectors",
    "to_river",
]

_storage.publish(globals())
_migrations.restore_estimator_paths()
