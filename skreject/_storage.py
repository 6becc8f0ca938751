"""How fitted state is stored: as tagged dicts of plain arrays, checked when they are loaded.

A pickle names the loader and the estimator's public class, and nothing else of ours. So private
classes can move or change their names; only their tags and fields belong to the format.
"""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from operator import is_
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NoReturn,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from sklearn.base import BaseEstimator

from skreject import _format1

# Raise this whenever fitted state changes after a release; CONTRIBUTING.md has the steps.
FORMAT_VERSION = 2
# The loader leaves this attribute on an estimator whose state is yet to be converted.
OLD_FORMAT = "_skreject_format"
TAG_KEY = "_skreject_tag"

# `import skreject` leaves some code unloaded. A tag's prefix says which module registers it.
LAZY_MODULES = {
    "batch.network": "skreject._batch.learners.network.ensemble",
    "stream.adapter.": "skreject._online.engine.adapters",
    "stream.neighbor_mean": "skreject._online.engine.nearest",
    "stream.outlier_window": "skreject._online.engine.outliers",
    "stream.stacked_regressor": "skreject._online.engine.stacking",
    "stream.stages": "skreject._online.engine.stages",
    "format1.": "skreject._format1.batch",
}

_CLASSES: dict[str, Any] = {}
_TAGS: dict[type, str] = {}
_SCALARS = {float: Real, int: Integral, bool: bool | np.bool_}

T = TypeVar("T")


class DamagedStateError(ValueError):
    """Stored state that no fit can have left."""


def raise_damaged(field: str, problem: str) -> NoReturn:
    """Raise the error for a stored field that cannot be right."""
    raise DamagedStateError(f"This stored model is damaged: {field} {problem}.")


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Register a class that has `to_state() -> dict` and a classmethod `from_state(dict)`.

    The state may hold further registered objects. `from_state` gets writable arrays, and must
    check them, since numba checks no bounds.
    """

    def register(cls: type[T]) -> type[T]:
        if _CLASSES.get(tag, cls).__qualname__ != cls.__qualname__:
            raise ValueError(f"The tag {tag!r} already belongs to {_CLASSES[tag].__qualname__}.")
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


@dataclass_transform(frozen_default=True, eq_default=False)
def stage(tag: str, *, eq: bool = False) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is stored as its fields, and checked by their types.

    An array is declared as `Annotated[Floats, "rows inputs"]`. Axes of one name must agree
    throughout the stage, a number is a fixed length, and `_` is any length. After those checks the
    loader calls the stage's `check()`, if it has one. What a `cached_property` holds is not stored.
    """
    return lambda cls: stored(tag)(dataclasses.dataclass(frozen=True, eq=eq)(cls))


def pack(value: Any) -> Any:
    """Turn registered objects into tagged dicts, in any nesting of lists, tuples and dicts."""
    tag = _TAGS.get(type(value))
    if tag is None:
        return _map_items(pack, value)
    if hasattr(value, "to_state"):
        state = value.to_state()
    else:
        state = {name: getattr(value, name) for name in _field_types(_CLASSES[tag])}
    return {TAG_KEY: tag, **pack(state)}


def unpack(value: Any) -> Any:
    """Undo `pack`, and check what comes out."""
    # joblib hands large arrays to its workers as read-only memory maps.
    if type(value) is np.memmap or (type(value) is np.ndarray and not value.flags.writeable):
        return np.array(value)
    value = _map_items(unpack, value)
    if type(value) is not dict or TAG_KEY not in value:
        return value
    state = dict(value)
    tag = state.pop(TAG_KEY)
    cls = _find_class(tag)
    try:
        return cls.from_state(state) if hasattr(cls, "from_state") else _build(cls, tag, state)
    except DamagedStateError:
        raise
    except KeyError as error:
        raise_damaged(f"{tag}.{error.args[0]}", "is missing")
    except ValueError as error:
        raise_damaged(tag, f"is not sound. {str(error).rstrip('.')}")


class Stored(BaseEstimator):
    """An estimator whose pickle carries the format version, and its fitted attributes packed."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The version goes ahead of the state, which a newer release may have made unreadable.
        return _reopen, (type(self), FORMAT_VERSION), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return _map_fitted(pack, super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _map_fitted(unpack, state)
        if self.__dict__.pop(OLD_FORMAT, None) == 1:
            state = _format1.convert(type(self), _default_parameters(type(self)) | state)
        super().__setstate__(state)
        self._check_state()

    def _check_state(self) -> None:
        """Check that the loaded attributes fit each other. The estimator may be unfitted."""


def _reopen(cls: type[T], version: int) -> T:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, but this release of skreject "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skreject to open it."
        )
    estimator = cls.__new__(cls)
    if version == 1:
        _format1.restore_state_classes(cls)
        vars(estimator)[OLD_FORMAT] = version
    return estimator


# Every release has the loader under this path, so that each can say that a pickle is too new.
_reopen.__module__ = "skreject._contract"


def publish(namespace: dict[str, Any]) -> None:
    """Make a package the module of what it exports, so that pickles name no private module."""
    for name in namespace["__all__"]:
        if inspect.isclass(namespace[name]) or inspect.isfunction(namespace[name]):
            namespace[name].__module__ = namespace["__name__"]


def _map_fitted(function: Callable[[Any], Any], state: dict[str, Any]) -> dict[str, Any]:
    return {name: function(value) if name.endswith("_") else value for name, value in state.items()}


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Map over a plain container. One in which nothing changes stays the same object."""
    if type(value) not in (list, tuple, dict):
        return value
    old = value.values() if type(value) is dict else value
    new = list(map(function, old))
    if all(map(is_, new, old)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)


def _default_parameters(cls: type) -> dict[str, Any]:
    """The defaults of our own constructors, which a user's subclass may not list."""
    return {
        name: parameter.default
        for base in reversed(cls.__mro__)
        if base.__module__.partition(".")[0] == "skreject"
        for name, parameter in inspect.signature(base).parameters.items()
        if parameter.default is not parameter.empty
    }


def _find_class(tag: Any) -> Any:
    for prefix, module in LAZY_MODULES.items():
        if str(tag).startswith(prefix) and tag not in _CLASSES:
            import_module(module)
    if str(tag) not in _CLASSES:
        raise_damaged(f"the tag {tag!r}", "is unknown")
    return _CLASSES[tag]


@cache
def _field_types(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def _build(cls: Any, tag: str, state: dict[str, Any]) -> Any:
    types = _field_types(cls)
    for name in sorted(state.keys() ^ types.keys()):
        raise_damaged(f"{tag}.{name}", "is missing" if name in types else "is unknown")
    axes: dict[str, tuple[int, str]] = {}
    for name, kind in types.items():
        _check_value(state[name], kind, f"{tag}.{name}", axes)
    built = cls(**state)
    if hasattr(built, "check"):
        built.check()
    return built


def _check_value(value: Any, kind: Any, field: str, axes: dict[str, tuple[int, str]]) -> None:
    """Check a value against its annotation. `axes` has each axis's length, and who set it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        errors = []
        for option in arguments:
            try:
                return _check_value(value, option, field, axes)
            except DamagedStateError as error:
                errors.append(error)
        raise errors[0]
    if origin is Annotated:
        _check_value(value, arguments[0], field, axes)
        return _check_axes(value.shape, arguments[1].split(), field, axes)
    if origin is Literal:
        if not any(type(value) is type(choice) and value == choice for choice in arguments):
            raise_damaged(field, f"must be one of {arguments}; got {value!r}")
        return None
    # An alias such as NumPy's NDArray stands for the type that it was defined as.
    if hasattr(origin or kind, "__value__"):
        meaning = (origin or kind).__value__
        return _check_value(value, meaning[arguments] if arguments else meaning, field, axes)
    cls = origin or kind
    if cls is Any or getattr(cls, "_is_protocol", False):
        return None
    if not isinstance(value, _SCALARS.get(cls, cls)):
        raise_damaged(field, f"must be of type {cls.__name__}; got {type(value).__name__}")

    if origin is np.ndarray:
        (scalar,) = get_args(arguments[1])
        if scalar is not Any and not np.issubdtype(value.dtype, get_origin(scalar) or scalar):
            raise_damaged(field, f"must hold {scalar.__name__}; got {value.dtype}")
    elif origin is dict:
        for key, item in value.items():
            _check_value(key, arguments[0], f"a key of {field}", axes)
            _check_value(item, arguments[1], f"{field}[{key!r}]", axes)
    elif origin in (list, tuple):
        kinds = arguments[:1] * len(value) if origin is list or ... in arguments else arguments
        if len(kinds) != len(value):
            raise_damaged(field, f"must have {len(kinds)} items; got {len(value)}")
        for i, item in enumerate(value):
            _check_value(item, kinds[i], f"{field}[{i}]", axes)
    return None


def _check_axes(
    shape: tuple[int, ...], names: list[str], field: str, axes: dict[str, tuple[int, str]]
) -> None:
    if len(shape) != len(names):
        raise_damaged(field, f"must have the axes ({', '.join(names)}); got shape {shape}")
    for name, length in zip(names, shape, strict=True):
        if name.isdigit():
            if length != int(name):
                raise_damaged(field, f"must have the axes ({', '.join(names)}); got shape {shape}")
        elif name != "_":
            expected, source = axes.setdefault(name, (length, field))
            if length != expected:
                raise_damaged(field, f"has {length} {name}, but {source} has {expected}")
