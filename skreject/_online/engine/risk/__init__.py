"""The stage that says how large the error of each prediction will be."""
