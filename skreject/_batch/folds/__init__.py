"""The second stage: which rows are held out together."""
