"""How an estimator is pickled and opened. A pickle names the loader and the public class alone."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from skreject import _migrations
from skreject._storage.checks import raise_damaged
from skreject._storage.checksum import checksum
from skreject._storage.tags import TAG_KEY, pack, unpack

# Raise this whenever fitted state changes after a release; CONTRIBUTING.md has the steps.
FORMAT_VERSION = 3
FIRST_FORMAT_WITH_CHECKSUM = 3

# The loader leaves the pickle's format under this name, until the state arrives.
FORMAT_KEY = "_skreject_format"
CHECKSUM_KEY = "_skreject_checksum"

T = TypeVar("T")


class Stored(BaseEstimator):
    """An estimator whose pickle carries the format version, and its fitted attributes packed."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__()
        state = state | {CHECKSUM_KEY: _own_checksum(type(self), state)}
        # The version goes ahead of the state, which a newer release may have made unreadable.
        return _reopen, (type(self), FORMAT_VERSION), state

    def __getstate__(self) -> dict[str, Any]:
        return _map_fitted(pack, super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        cls, state = type(self), dict(state)
        # There is no version if the state comes straight from `__getstate__`, and not from a file.
        version = self.__dict__.pop(FORMAT_KEY, None)
        if version is not None:
            expected = state.pop(CHECKSUM_KEY, None)
            if version >= FIRST_FORMAT_WITH_CHECKSUM and expected != _own_checksum(cls, state):
                raise_damaged(f"the state of a {cls.__name__}", "does not match its checksum")
            if version < FORMAT_VERSION:
                state = _migrations.upgrade(_our_bases(cls)[0].__name__, state, version)
                state = _default_parameters(cls) | state
        super().__setstate__(_map_fitted(unpack, state))
        self._check_state()

    def _check_state(self) -> None:
        """Check that the loaded attributes fit each other. The estimator may be unfitted."""


def _reopen(cls: type[T], version: int) -> T:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, but this release of skreject "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skreject to open it."
        )
    if version < 1:
        raise_damaged("its format", f"is {version}")
    if version == 1:
        _migrations.restore_state_paths()
    estimator = cls.__new__(cls)
    vars(estimator)[FORMAT_KEY] = version
    return estimator


# Every release has the loader under this path, so that each can say that a pickle is too new.
_reopen.__module__ = "skreject._contract"


def publish(namespace: dict[str, Any]) -> None:
    """Make a package the module of what it exports, so that pickles name no private module."""
    for name in namespace["__all__"]:
        if inspect.isclass(namespace[name]) or inspect.isfunction(namespace[name]):
            namespace[name].__module__ = namespace["__name__"]


def _own_checksum(cls: type, state: dict[str, Any]) -> int:
    """Of what skreject wrote. A user's subclass is free to change its other attributes on load."""
    if not _is_ours(cls):
        state = {name: v for name, v in state.items() if type(v) is dict and TAG_KEY in v}
    return checksum(state)


def _map_fitted(function: Callable[[Any], Any], state: dict[str, Any]) -> dict[str, Any]:
    return {name: function(value) if name.endswith("_") else value for name, value in state.items()}


def _is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "skreject"


def _our_bases(cls: type) -> list[type]:
    return list(filter(_is_ours, cls.__mro__))


def _default_parameters(cls: type) -> dict[str, Any]:
    """The defaults of our own constructors, for parameters that an older release did not have."""
    return {
        name: parameter.default
        for base in reversed(_our_bases(cls))
        for name, parameter in inspect.signature(base).parameters.items()
        if parameter.default is not parameter.empty
    }
