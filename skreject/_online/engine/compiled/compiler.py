"""How kernels are compiled and cached."""

import gc
import hashlib
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

import skreject

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise RuntimeError(
        "skreject's streams run compiled by numba, which NUMBA_DISABLE_JIT=1 turns off. Unset it "
        "to use a stream estimator, a rejector or a stored stream; batch models work either way."
    )

# Contiguous arrays. Each alias also gives its numba type, from which signatures are made.
Vector = Annotated[NDArray[np.float64], numba.float64[::1]]
Matrix = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Integers = Annotated[NDArray[np.int64], numba.int64[::1]]
IntegerMatrix = Annotated[NDArray[np.int64], numba.int64[:, ::1]]

Function = TypeVar("Function", bound=Callable[..., Any])

# Of the fast-math flags, only those that leave NaN and infinity intact are on.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def kernel(function: Function) -> Function:
    """Let compiled code call a function. From Python it runs as the plain function that it is.

    numba optimises a kernel again within every caller above it, so keep chains of them short.
    """
    return register_jitable(**_OPTIONS)(function)


@cache
def compiled(
    function: Any, argument_types: tuple[Any, ...] | None = None, variant: str = ""
) -> Any:
    """`function` as machine code, for the given numba types or else those of its annotations.

    Each set of types for one function needs a `variant` of its own. numba keeps one index for each
    name, and two processes that add different entries to one index can mix up their files.
    """
    if argument_types is None:
        hints = get_type_hints(function, include_extras=True)
        argument_types = tuple(numba_type(kind) for name, kind in hints.items() if name != "return")
    # numba's cache goes by the function's name, so a copy gets one with the source's hash in it.
    function = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    function.__qualname__ = f"{function.__name__}_{variant}_{source_digest()}"
    try:
        numba.njit(cache=True)(function)
        can_cache = True
    except RuntimeError:
        # No folder is writable, so each process compiles for itself.
        can_cache = False
    with _compiling():
        return numba.njit(argument_types, cache=can_cache, **_OPTIONS)(function)


def numba_type(annotation: Any) -> Any:
    """The numba type for a number, an array alias, a `Record` or a `Struct`."""
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    return {int: numba.int64, float: numba.float64}.get(annotation) or annotation.numba_type


@cache
def source_digest() -> str:
    """A hash of all of the package's source.

    numba notices a change only in a function's own file, and not in a kernel or constant that it
    takes from another. With this hash in its name, any edit makes it a new function.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(skreject.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _Notice(event.Listener):
    """Says once what the wait is for. Loading from the cache does not set it off."""

    given = False

    def on_start(self, _: Any) -> None:
        if not self.given:
            self.given = True
            print("skreject: compiling the stream kernels for this machine...", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


_NOTICE = _Notice()


@contextmanager
def _compiling() -> Iterator[None]:
    # The compiler makes millions of objects, which the collector would keep going through.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with event.install_listener("numba:compile", _NOTICE), warnings.catch_warnings():
            # The pipeline holds its steps as first-class functions.
            warnings.simplefilter("ignore", numba.NumbaExperimentalFeatureWarning)
            yield
    finally:
        if collecting:
            gc.enable()
