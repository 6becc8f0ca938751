"""Checks stored fields against their annotations, since compiled code checks no bounds."""

import dataclasses
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import numpy as np

_SCALARS = {float: Real, int: Integral, bool: bool | np.bool_}


class DamagedStateError(ValueError):
    """Stored state that no fit can have left."""


def raise_damaged(field: str, problem: str) -> NoReturn:
    """Raise the error for a stored field that cannot be right."""
    raise DamagedStateError(f"This stored model is damaged: {field} {problem}.")


@cache
def field_types(cls: Any) -> dict[str, Any]:
    """The annotation of each of a dataclass's stored fields."""
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def build_checked(cls: Any, tag: str, state: dict[str, Any]) -> Any:
    """Make a dataclass from stored fields, which must match its annotations."""
    types = field_types(cls)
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
