"""A reject option for any regressor."""

from skreject._batch.selective.regressor import SelectiveRegressor

__all__ = ["SelectiveRegressor"]
