"""The stated limits of the stream estimators."""

# A row's label can arrive until this many rows, itself included, have been decided.
MAX_WAITING = 10_000

# Everything is refused until this many predictions have met their labels.
WARM_UP_LABELS = 15

# Every row is compared with the whole window.
MAX_WINDOW = 1_000_000

# A LoOP window is also compared with itself, whenever its scales change.
MAX_LOOP_WINDOW = 20_000

# One model's arrays may take this much.
MAX_BYTES = 2**31

# The models of interleaved series may take this much together. Further series share the pool's.
MAX_SERIES_BYTES = 2**28


class UnknownRowError(ValueError):
    """A label for a row that does not wait for one. It is raised before anything has changed."""


def check_memory(n_floats: int, what: str) -> None:
    """Refuse state that would not fit, before any of it is allocated."""
    if 8 * n_floats > MAX_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_floats / 2**30:,.1f} GiB; the limit is "
            f"{MAX_BYTES / 2**30:g} GiB."
        )
