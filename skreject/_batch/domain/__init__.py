"""The seventh stage: the columns that count, and the rows that are unlike the training rows."""
