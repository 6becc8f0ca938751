"""Writes and rewrites the tagged dicts in which formats from 2 on hold fitted state."""

from collections.abc import Callable, Mapping
from typing import Any

TAG_KEY = "_skreject_tag"

State = dict[str, Any]


def tagged(tag: str, **fields: Any) -> State:
    """The stored form of an object."""
    return {TAG_KEY: tag, **fields}


def renamed(state: State, **new_names: str) -> State:
    """A copy in which some fields have new names."""
    return {new_names.get(name, name): value for name, value in state.items()}


def rewrite(value: Any, steps: Mapping[str, Callable[[State], Any]]) -> Any:
    """Put each tagged dict through the step for its tag, if it has one, the innermost first."""
    if type(value) in (list, tuple):
        return type(value)(rewrite(item, steps) for item in value)
    if type(value) is not dict:
        return value
    state = {key: rewrite(item, steps) for key, item in value.items()}
    return steps[state[TAG_KEY]](state) if state.get(TAG_KEY) in steps else state
