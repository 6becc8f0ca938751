"""Curves, metrics, scorers and plots for regressors that abstain."""

from skreject import _storage
from skreject.metrics._curve_displays import RiskCoverageDisplay, RMSERejectDisplay
from skreject.metrics._explanation_display import ExplanationDisplay
from skreject.metrics._history_display import HistoryDisplay
from skreject.metrics._misses import miss_cost, miss_rate_at_coverage, selective_miss_rate
from skreject.metrics._report import abstention_report
from skreject.metrics._scorers import (
    SelectiveScorer,
    make_selective_scorer,
    miss_rate_scorer,
    risk_coverage_scorer,
    rmse_reject_scorer,
)
from skreject.metrics._scores import (
    abstention_cost,
    abstention_rate,
    augrc,
    aurc,
    coverage_at_rmse,
    risk_coverage_curve,
    rmse_at_coverage,
    rmse_reject_auc,
    rmse_reject_curve,
    selective_rmse,
)
from skreject.metrics._stream_display import StreamErrorDisplay

__all__ = [
    "ExplanationDisplay",
    "HistoryDisplay",
    "RMSERejectDisplay",
    "RiskCoverageDisplay",
    "SelectiveScorer",
    "StreamErrorDisplay",
    "abstention_cost",
    "abstention_rate",
    "abstention_report",
    "augrc",
    "aurc",
    "coverage_at_rmse",
    "make_selective_scorer",
    "miss_cost",
    "miss_rate_at_coverage",
    "miss_rate_scorer",
    "risk_coverage_curve",
    "risk_coverage_scorer",
    "rmse_at_coverage",
    "rmse_reject_auc",
    "rmse_reject_curve",
    "rmse_reject_scorer",
    "selective_miss_rate",
    "selective_rmse",
]

_storage.publish(globals())
