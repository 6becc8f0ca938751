"""scikit-learn regressors that can say "I don't know"."""

from skreject._contract import UnmetTargetWarning

__version__ = "0.1.0"

__all__ = ["UnmetTargetWarning"]
