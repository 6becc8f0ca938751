"""Benchmarks of the stream estimators."""
