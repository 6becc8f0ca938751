"""What the displays share. matplotlib is optional, so it loads only when something is drawn."""

from typing import Any


def new_axes(*grid: int, **options: Any) -> Any:
    """The axes of a new figure."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError('Plots need matplotlib: pip install "skreject[plot]".') from error
    return plt.subplots(*grid, layout="constrained", **options)[1]


def literal(text: object) -> str:
    """A label that matplotlib shows as written."""
    label = str(text).replace("$", r"\$")
    # A legend hides labels that start with an underscore; a zero-width space goes first.
    return "\u200b" + label if label.startswith("_") else label
