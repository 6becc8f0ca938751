"""The last stage: thresholds, intervals and chances of a miss, from held-out errors."""
