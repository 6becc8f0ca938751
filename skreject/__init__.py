"""scikit-learn regressors that can say "I don't know"."""

from skreject._contract import UnmetTargetWarning
from skreject._wrapped import calibrate, predict_abstain, predict_selective, predict_std

__version__ = "0.1.0"

__all__ = ["UnmetTargetWarning", "calibrate", "predict_abstain", "predict_selective", "predict_std"]
