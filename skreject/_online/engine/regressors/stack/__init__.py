"""The default regressor. `regressor.py` puts its parts together."""
