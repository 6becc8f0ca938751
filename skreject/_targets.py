"""What a user asks of the reject option, and what counts as a miss."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skreject._data import Floats
from skreject._params import check_number, raise_invalid
from skreject._storage import stage

# One number for the row as a whole, or one for each output.
Limit = float | tuple[float, ...] | None


@stage("targets", eq=True)
class Targets:
    """An estimator's targets at one moment. None means that one was not given."""

    max_abstention: float | None = None
    max_rmse: Limit = None
    tolerance: Limit = None
    relative_tolerance: Limit = None
    max_miss_rate: float | None = None

    @classmethod
    def of(cls, estimator: Any, n_outputs: int | None = None) -> Self:
        """Check and copy the parameters of these names. One that is absent counts as None."""
        share = getattr(estimator, "max_abstention", None)
        rate = getattr(estimator, "max_miss_rate", None)
        check_number("max_abstention", share, 0, 1, "[)", also=[None])
        check_number("max_miss_rate", rate, 0, 1, "()", also=[None])
        targets = cls(
            max_abstention=None if share is None else float(share),
            max_miss_rate=None if rate is None else float(rate),
            **{
                name: check_limit(name, getattr(estimator, name, None), n_outputs)
                for name in ("max_rmse", "tolerance", "relative_tolerance")
            },
        )
        if rate is not None and targets.max_rmse is not None:
            raise ValueError(
                f"max_miss_rate={rate!r} and max_rmse={estimator.max_rmse!r} are two targets for "
                "the error, and only one can set the threshold. Set the other to None."
            )
        if rate is not None and not targets.has_tolerance:
            raise ValueError(
                f"max_miss_rate={rate!r} needs tolerance or relative_tolerance, to say which "
                "errors are misses; both are None."
            )
        return targets

    @property
    def has_tolerance(self) -> bool:
        """Whether a miss is defined."""
        return self.tolerance is not None or self.relative_tolerance is not None

    @property
    def limits_each_output(self) -> bool:
        """Whether each output has its own `allowance`, rather than the row's loss having one."""
        return isinstance(self.tolerance, tuple) or self.relative_tolerance is not None

    def allowance(self, y: Floats) -> Floats:
        """The largest error that is no miss, for labels whose last axis is the outputs."""
        return np.add(self.tolerance or 0.0, np.multiply(self.relative_tolerance or 0.0, np.abs(y)))

    def misses(self, y: Floats, prediction: Floats) -> NDArray[np.bool_]:
        """Which rows miss. The last axis is the outputs. A prediction of NaN misses."""
        with np.errstate(over="ignore", invalid="ignore"):
            error = np.abs(y - prediction)
            if self.limits_each_output or error.shape[-1] == 1:
                return ~np.all(error <= self.allowance(y), axis=-1)
            return ~(np.sqrt(np.mean(error**2, axis=-1)) <= self.tolerance)


def check_limit(name: str, value: Any, n_outputs: int | None = None) -> Limit:
    """Require None, a positive number, or a list of them with one for each output."""
    if value is None:
        return None
    is_list = np.iterable(value) and not isinstance(value, str | bytes | dict | set)
    if not is_list:
        check_number(name, value, 0, ends="()", also=[None])
        return float(value)
    limits = list(value)
    if not limits or n_outputs not in (None, len(limits)):
        count = "" if n_outputs is None else f" ({n_outputs})"
        raise_invalid(name, f"a number, or a list with one for each output{count}", value)
    for i, limit in enumerate(limits):
        check_number(f"{name}[{i}]", limit, 0, ends="()")
    return tuple(map(float, limits))
