"""Algorithm 1 of the paper: how α, the price of abstaining, moves after each epoch."""

from typing import NamedTuple

# With no rate asked for, the two-sided rule trains the gate toward this one.
WORKING_RATE = 0.3
# An error target that is out of reach must not drive the gate to refuse more than this.
HIGHEST_RATE = 0.6


class AlphaRule(NamedTuple):
    """The targets and the settings of Algorithm 1. Errors are in the units of `max_error`."""

    max_abstention: float | None
    max_error: float | None
    gains: tuple[float, float]  # of the error and of the abstained share
    clip: tuple[float, float] | None
    two_sided: bool

    def factor(self, abstention: float, error: float) -> float:
        """What α is multiplied by, given the abstained share and the answered rows' error."""
        error_gain, rate_gain = self.gains
        if not self.two_sided:
            factor = 1.0
            if self.max_error is not None:
                factor -= error_gain * max(error - self.max_error, 0)
            if self.max_abstention is not None:
                factor += rate_gain * max(abstention - self.max_abstention, 0)
            # The paper resets a negative factor; one of exactly 0 would end the adaptation too.
            if factor <= 0:
                factor = 0.99
        else:
            default = WORKING_RATE if self.max_error is None else HIGHEST_RATE
            rate = default if self.max_abstention is None else self.max_abstention
            push = rate_gain * (abstention - rate)
            if self.max_error is not None:
                # Abstain only as much as the error needs, and never beyond the rate.
                slack = (self.max_error - error) / (self.max_error + error)
                push = max(push, error_gain * min(slack, abstention))
            factor = max(1 + push, 0.1)
        return factor if self.clip is None else min(max(factor, self.clip[0]), self.clip[1])
