"""The fifth stage: what rows with the same value in a column share."""
