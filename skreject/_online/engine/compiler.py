"""How kernels are compiled and cached."""

import gc
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numba.core import codegen, compiler, event, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin
from numpy.typing import NDArray

# Contiguous arrays. Each alias also gives its numba type, from which signatures are made.
Vector = Annotated[NDArray[np.float64], numba.float64[::1]]
Matrix = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Cube = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Integers = Annotated[NDArray[np.int64], numba.int64[::1]]

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so reference counting is off: it would cost more than the smaller kernels do.
# Of the fast-math flags, only those that leave NaN and infinity intact are on.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
}


class _Unoptimised(codegen.JITCodeLibrary):
    """A kernel's code, kept only to be linked into entries.

    numba would optimise it and make machine code, and do both again for every caller above it.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _compile_kernel(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags: Any = compiler.Flags()
    context = cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"no_cpython_wrapper": True})
    flags.no_compile = True
    library = _Unoptimised(context.codegen(), function.__qualname__)
    typing = cpu_target.typing_context
    return compiler.compile_extra(typing, context, function, arguments, None, flags, {}, library)


def kernel(function: Function) -> Function:
    """Let other kernels call a function. From Python it runs as the plain function that it is."""

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return _compile_kernel(function, tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = _compile_kernel(function, signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    templates.infer_global(function, types.Function(Typing))
    return function


def record(integers: str = "", floats: str = "") -> np.dtype[Any]:
    """The type of a group of named numbers that kernels can change in place."""
    return np.dtype([(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()])


def records(dtype: np.dtype[Any]) -> Any:
    """The numba type of an array of such groups."""
    return numba.from_dtype(dtype)[::1]


def numba_type(annotation: Any) -> Any:
    """The numba type for a number, an array alias or a `Struct`."""
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    return {int: numba.int64, float: numba.float64}.get(annotation) or annotation.numba_type


@cache
def source_digest() -> str:
    """A hash of the package's code that kernels can be compiled from.

    numba notices a change only in an entry's own file, and not in a kernel or constant that it
    takes from another. This hash is in the name of each struct's type, and so in each cache key.
    """
    digest = hashlib.sha256()
    for folder in (files("skreject"), files(__package__)):
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            if path.name.endswith(".py"):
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


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that Python calls, at once, so that no live loop waits for it later.

    Nothing checks the arguments against the annotations, which would take longer than a row does.
    Pass a struct's `address`, and only arrays that the engine has made itself.
    """
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(numba_type(kind) for name, kind in hints.items() if name != "return")
    try:
        dispatcher = numba.jit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # No folder is writable, so each process compiles for itself.
        dispatcher = numba.jit(**_OPTIONS)(function)
    # The compiler makes millions of objects, which the collector would keep going through.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with event.install_listener("numba:compile", _NOTICE):
            compiled = dispatcher.compile(signature)
    finally:
        if collecting:
            gc.enable()
    _DISPATCHERS.append(dispatcher)
    return compiled


# A compiled function lives only as long as its dispatcher.
_DISPATCHERS: list[Any] = []
