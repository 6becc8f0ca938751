"""Interleaved series: finding the column that tells them apart, and a predictor for each."""
