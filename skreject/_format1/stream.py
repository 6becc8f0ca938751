"""The stream estimators' state in format 1."""

from typing import Any

RETIRED: dict[str, Any] = {}


def convert(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes for those of format 1."""
    return state
