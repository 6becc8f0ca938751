"""When a target counts as met: the leeway, and the confidence bound on a mean."""

from typing import Any

from scipy.special import gammaincinv

# A target for the RMSE counts as met up to this share over it.
LEEWAY = 0.05
# The same leeway as a factor on a mean loss: a squared error, or whether a row misses.
LOSS_LEEWAY = (1 + LEEWAY) ** 2
# Few rows seldom show a heavy tail. The squared error that they may have missed is this many means.
UNSEEN_LOSS = 20.0


def upper_bound(mean: Any, variance: Any, confidence: float, unseen: Any = 0.0) -> Any:
    """An upper confidence bound on a mean of losses, none of which is negative.

    `mean` is the estimate and `variance` its squared standard error. Such a mean is skewed to the
    right, so the bound is the quantile of a Gamma distribution with those moments. A sample can
    also lack a large loss by luck, so one more is counted, which adds `unseen` to the mean.

    This is the interval of Fay and Feuer, "Confidence Intervals for Directly Standardized Rates: A
    Method Based on the Gamma Distribution" (Statistics in Medicine 16, 1997). For a count of rare
    events it is the exact Poisson bound.
    """
    mean, variance = mean + unseen, variance + unseen**2
    # The floors keep the shape finite where no loss varies.
    shape = 1 / (variance / (mean**2 + 1e-300) + 1e-12)
    return mean * gammaincinv(shape, confidence) / shape
