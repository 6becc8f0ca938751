"""The compiled side of the stream estimators. Importing a module here loads numba.

A call becomes a list of events, each the decision on a row or the arrival of its label. Every event
goes through the stages, which meet in the table of pending rows:

    guard -> regressor -> risk -> series, if any -> a rule in Python, if any -> decider

So a call with many rows gives what going row by row would give.
"""
