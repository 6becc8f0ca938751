"""The tests behind `CertifiedRegressor`."""
