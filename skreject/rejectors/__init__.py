"""Rules that decide which rows of a stream get no answer."""

from skreject import _storage
from skreject.rejectors._base import Rejector
from skreject.rejectors._baseline import BaselineRejector
from skreject.rejectors._drift import DriftRejector
from skreject.rejectors._loop import LoOPDataRejector, LoOPErrorRejector
from skreject.rejectors._risk import RiskRejector

__all__ = [
    "BaselineRejector",
    "DriftRejector",
    "LoOPDataRejector",
    "LoOPErrorRejector",
    "Rejector",
    "RiskRejector",
]

_storage.publish(globals())
