"""How kernels are compiled, and how their state is held."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Events = NDArray[np.int64]
Arrays = tuple[Any, ...]

# No kernel allocates, so reference counting is off: it would cost more than the smaller kernels do.
# Of the fast-math flags, only those that leave NaN and infinity intact are on.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "_nrt": False,
}

# A kernel that only other kernels call. It is cached inside them, and from Python it runs as the
# plain function that it is.
kernel: Any = register_jitable(**_OPTIONS)

# A kernel that Python calls with a user's arrays, whose types may vary.
gateway: Any = numba.njit(cache=True, **_OPTIONS)


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that Python calls for every row, always with the types of its first call.

    Finding the types anew takes numba longer than the kernel needs for a row. Only arrays that the
    engine has made itself may go in, since nothing checks them.
    """
    dispatcher = gateway(function)
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return call


# One model's arrays may take this much.
MAX_BYTES = 2**31


def check_memory(n_floats: int, what: str) -> None:
    """Refuse state that would not fit, before any of it is allocated."""
    if 8 * n_floats > MAX_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_floats / 2**30:,.1f} GiB; the limit is "
            f"{MAX_BYTES / 2**30:g} GiB."
        )


def record(integers: str = "", floats: str = "") -> np.dtype[Any]:
    """The type of a group of named numbers that kernels can change in place."""
    return np.dtype([(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()])


class Compiled:
    """An object whose state is arrays that kernels write to.

    Groups of arrays are held as plain tuples, so that a pickle names no class of ours for them.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib hands large arrays to its workers as read-only memory maps.
        vars(self).update({name: _writable(value) for name, value in state.items()})


def _writable(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_writable, value))
    return np.array(value) if isinstance(value, np.ndarray) else value
