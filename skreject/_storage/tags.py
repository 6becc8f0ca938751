"""Fitted state as tagged dicts of plain arrays.

A private class is stored under a tag and not under its path, so it can move or change its name.
Only its tag and its fields belong to the format.
"""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from operator import is_
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from skreject._storage.checks import DamagedStateError, build_checked, field_types, raise_damaged

TAG_KEY = "_skreject_tag"

# `import skreject` leaves some code unloaded. A tag's prefix says which module registers it.
LAZY_MODULES = {
    "batch.network": "skreject._batch.learners.network.ensemble",
    "stream.outlier_window": "skreject._online.engine.rules.loop",
    "stream.": "skreject._online.engine.stream",
    "format": "skreject._batch.retired",
}

_CLASSES: dict[str, Any] = {}
_TAGS: dict[type, str] = {}

T = TypeVar("T")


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
        state = {name: getattr(value, name) for name in field_types(_CLASSES[tag])}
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
        if hasattr(cls, "from_state"):
            return cls.from_state(state)
        return build_checked(cls, tag, state)
    except DamagedStateError:
        raise
    except KeyError as error:
        raise_damaged(f"{tag}.{error.args[0]}", "is missing")
    except ValueError as error:
        raise_damaged(tag, f"is not sound. {str(error).rstrip('.')}")


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Map over a plain container. One in which nothing changes stays the same object."""
    if type(value) not in (list, tuple, dict):
        return value
    old = value.values() if type(value) is dict else value
    new = list(map(function, old))
    if all(map(is_, new, old)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)


def _find_class(tag: Any) -> Any:
    for prefix, module in LAZY_MODULES.items():
        if str(tag).startswith(prefix) and tag not in _CLASSES:
            import_module(module)
    if str(tag) not in _CLASSES:
        raise_damaged(f"the tag {tag!r}", "is unknown")
    return _CLASSES[tag]
