"""The stream estimators' state, from format 2 to format 3."""

from skreject._migrations.tagged import State


def migrate(kind: str, state: State) -> State:
    """Format 3 holds the same fields."""
    return state
