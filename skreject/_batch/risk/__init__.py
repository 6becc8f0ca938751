"""The sixth stage: the expected squared error of a row."""
