"""Estimators that learn from one batch of rows."""
