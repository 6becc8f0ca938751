"""The compiled side of the stream estimators. Importing a module here loads numba and its kernels.

A call becomes a list of events, each the decision on a row or the arrival of its label. The stages
go through that list one after the other, and meet in the table of pending rows:

    range guard -> regressor -> error model -> a rule in Python, if any -> decider

No stage depends on a later one, so this gives what going row by row would give.
"""
