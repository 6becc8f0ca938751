"""The last stage: the decision that the targets ask for, the interval, and the record of both."""
