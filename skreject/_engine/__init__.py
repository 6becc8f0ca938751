"""The compiled side of the stream estimators. Importing any module here loads numba.

A call becomes a list of events, each the decision on a row or the arrival of its label. Four stages
go through that list one after the other, and meet in the ledger's table of rows:

    screen -> model -> rejector -> gate

No stage depends on a later one, so this gives what going row by row would give.
"""
