"""Benchmarks of the batch estimators."""
