"""The Page-Hinkley test for a rise."""

from dataclasses import asdict, dataclass
from math import inf
from typing import Any, Self

from skreject._storage import stored


@stored("rejector.page_hinkley")
@dataclass
class PageHinkley:
    """What river's `PageHinkley(2, threshold=threshold, mode="up")` does.

    river's own object would not load under another release of river.
    """

    threshold: float
    delta: float = 0.005
    forgetting: float = 0.9999
    count: int = 0
    mean: float = 0.0
    total: float = 0.0
    lowest: float = inf
    drift_detected: bool = False

    def update(self, value: float) -> None:
        """Take the next value. After an alarm the test starts over."""
        if self.drift_detected:
            self.count, self.mean, self.total, self.lowest = 0, 0.0, 0.0, inf
        self.count += 1
        self.mean += (value - self.mean) / self.count
        self.total = total = self.forgetting * self.total + value - self.mean - self.delta
        if total < self.lowest:
            self.lowest = total
        self.drift_detected = total - self.lowest > self.threshold

    def to_state(self) -> dict[str, Any]:
        """The fields."""
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        return cls(**{name: type(own)(state[name]) for name, own in asdict(cls(1.0)).items()})
