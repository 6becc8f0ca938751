"""The stated limits of the stream estimators."""

# A row's label can arrive until this many rows, itself included, have been decided.
MAX_WAITING = 10_000

# Every row is compared with the whole window.
MAX_WINDOW = 1_000_000

# A LoOP window is also compared with itself, whenever its scales change.
MAX_LOOP_WINDOW = 20_000
