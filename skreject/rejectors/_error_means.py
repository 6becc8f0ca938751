"""The recent and the long-run mean error, which the drift rule and the baseline compare."""

from collections import deque
from statistics import fmean, median
from typing import Any, Self

from skreject._online.limits import MAX_WINDOW
from skreject._params import check_number
from skreject._storage import stored

# An error counts for at most this many long-run means. One wild label would otherwise raise that
# mean so far that nothing is ever rejected again.
CAP = 100.0
# The first errors have no sound mean to be capped by, so this many are capped by their median.
FIRST = 40


@stored("rejector.error_means")
class ErrorMeans:
    """After each `add`, `ratio` is the mean of the latest errors over the mean of all."""

    def __init__(self, window_size: int) -> None:
        check_number("window_size", window_size, 1, MAX_WINDOW, integer=True)
        self.size = int(window_size)
        self.latest: deque[float] = deque()
        self.first: list[float] = []
        self.count = 0
        self.mean = self.total = self.ratio = 0.0

    def to_state(self) -> dict[str, Any]:
        """The attributes as plain values."""
        return vars(self) | {"latest": list(self.latest), "first": list(self.first)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        self = cls(state["size"])
        vars(self).update({name: type(own)(state[name]) for name, own in vars(self).items()})
        return self

    def add(self, error: float) -> float:
        """Take an error, and return it in units of the long-run mean."""
        mean, latest = self.mean, self.latest
        if error > CAP * mean > 0:
            error = CAP * mean
        self.count += 1
        self.mean = mean = mean + (error - mean) / self.count
        if self.count <= FIRST:
            self.first.append(error)
            if self.count == FIRST and (cap := CAP * median(self.first)) > 0:
                self.mean = mean = fmean(min(early, cap) for early in self.first)
        latest.append(error)
        self.total += error
        if self.count > self.size:
            self.total -= latest.popleft()
            if self.count % self.size == 0:
                # Summing afresh keeps rounding from building up.
                self.total = sum(latest)
        if mean == 0:
            return 0.0
        self.ratio = abs(self.total) / len(latest) / mean
        return error / mean
