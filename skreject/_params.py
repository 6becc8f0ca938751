"""Parameter checks. Each error names the argument, what is allowed and what came in."""

from collections.abc import Collection
from math import inf
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np


def raise_invalid(name: str, allowed: str, value: Any) -> NoReturn:
    """Raise the error for a bad parameter."""
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float = -inf,
    high: float = inf,
    ends: str = "[]",
    *,
    integer: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number between `low` and `high`, or one of the values in `also`.

    `ends` is "[]", "[)", "(]" or "()", as in an interval.
    """
    if (value is None or isinstance(value, str)) and value in also:
        return
    number: Any = value
    if (
        isinstance(value, Integral if integer else Real)
        and not isinstance(value, bool)
        and -inf < number < inf
        and (low <= number if ends[0] == "[" else low < number)
        and (number <= high if ends[1] == "]" else number < high)
    ):
        return
    interval = f"{'(' if low == -inf else ends[0]}{low}, {high}{')' if high == inf else ends[1]}"
    kind = "an integer" if integer else "a number"
    raise_invalid(name, " or ".join([f"{kind} in {interval}", *map(repr, also)]), value)


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Require one of a few names."""
    if not ((value is None or isinstance(value, str)) and value in choices):
        raise_invalid(name, "one of " + ", ".join(map(repr, choices)), value)


def check_flag(name: str, value: Any) -> None:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        raise_invalid(name, "True or False", value)


def check_seed(value: Any) -> None:
    """Require a valid `random_state`."""
    if not isinstance(value, np.random.RandomState):
        check_number("random_state", value, 0, 2**32 - 1, integer=True, also=[None])
