"""Opening the pickles of release 0.1.0, which name private classes by their paths of that time.

Such a pickle names an estimator's class, calls the loader, and only then names the classes of the
fitted state. So the estimators' old paths are restored when skreject is imported, and all others
when the loader first meets format 1.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from skreject._migrations import format1_batch, format1_stream

# The old path of each estimator, and the package that exports it.
ESTIMATORS = {
    "skreject._batch.abstaining.AbstainingRegressor": "skreject",
    "skreject._batch.certified.CertifiedRegressor": "skreject",
    "skreject._batch.selective.regressor.SelectiveRegressor": "skreject",
    "skreject._online.knn.WindowedKNeighborsRegressor": "skreject",
    "skreject._online.regressor.OnlineRejectingRegressor": "skreject",
    "skreject.rejectors._baseline.BaselineRejector": "skreject.rejectors",
    "skreject.rejectors._drift.DriftRejector": "skreject.rejectors",
    "skreject.rejectors._loop.LoOPDataRejector": "skreject.rejectors",
    "skreject.rejectors._loop.LoOPErrorRejector": "skreject.rejectors",
    "skreject.rejectors._risk.RiskRejector": "skreject.rejectors",
}


def restore_estimator_paths() -> None:
    """Let the estimators' old paths resolve."""
    for path, package in ESTIMATORS.items():
        _restore(path, getattr(import_module(package), path.rpartition(".")[2]))


def restore_state_paths() -> None:
    """Let the old paths of all other classes resolve, each to a stand-in that holds its fields."""
    for path, stand_in in (format1_batch.RETIRED | format1_stream.RETIRED).items():
        _restore(path, stand_in)


def _restore(path: str, stand_in: Any) -> None:
    module_name, _, name = path.rpartition(".")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        # pickle takes a module from here without asking for its parents.
        module = sys.modules.setdefault(module_name, ModuleType(module_name))
    if vars(module).setdefault(name, stand_in) is not stand_in:
        raise RuntimeError(f"Format 1 needs the path {path}, which another object has taken.")
