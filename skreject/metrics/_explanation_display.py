"""The plot of which columns raise the risk."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skreject._data import check_labels
from skreject._explain import explain
from skreject._params import check_number, raise_invalid
from skreject._sources import column_names
from skreject.metrics._drawing import literal, new_axes


class ExplanationDisplay:
    """A bar for each column: how much it raises the risk of one row, or on average of several.

    Parameters
    ----------
    effect : array-like of shape (n_features,) or (n_samples, n_features)
        What `skreject.explain` gave, or one row of it.
    columns : sequence, default=None
        The columns' names; by default, their positions.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, from the top down.
    ax_ : matplotlib Axes
        Their axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skreject.metrics import ExplanationDisplay
    >>> display = ExplanationDisplay([0.1, 1.2, -0.3], ["rooms", "age", "area"]).plot()
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['age', 'rooms', 'area']
    """

    def __init__(self, effect: ArrayLike, columns: Sequence[Any] | None = None) -> None:
        self.effect = effect
        self.columns = columns

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        background: ArrayLike | None = None,
        max_columns: int = 10,
        ax: Any = None,
    ) -> Self:
        """Explain some rows, such as one refused row or all of them, and plot the result.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator with a reject option, wrapped or not.
        X : array-like of shape (n_samples, n_features)
            The rows to explain.
        background : array-like of shape (n_rows, n_features), default=None
            As for `skreject.explain`.
        max_columns : int, default=10
            Only so many columns are shown, those of the largest effect either way.
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        display : ExplanationDisplay
            The display, already drawn.
        """
        effect = explain(estimator, X, background=background)
        return cls(effect, column_names(X)).plot(ax, max_columns=max_columns)

    def plot(self, ax: Any = None, *, max_columns: int = 10) -> Self:
        """Draw the bars, with the column that raises the risk most at the top.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.
        max_columns : int, default=10
            Only so many columns are shown, those of the largest effect either way.

        Returns
        -------
        display : ExplanationDisplay
            This display.
        """
        check_number("max_columns", max_columns, 1, integer=True)
        effect = np.atleast_2d(check_labels(self.effect, name="effect"))
        mean = effect.mean(axis=0)
        names = list(range(len(mean)) if self.columns is None else self.columns)
        if len(names) != len(mean):
            raise_invalid("columns", f"{len(mean)} names, one for each column of effect", names)
        shown = np.argsort(-np.abs(mean), kind="stable")[:max_columns]
        shown = shown[np.argsort(-mean[shown], kind="stable")]

        ax = new_axes() if ax is None else ax
        heights = -np.arange(len(shown))
        self.bars_ = ax.barh(heights, mean[shown], color=np.where(mean[shown] > 0, "C3", "C0"))
        ax.set_yticks(heights, [literal(names[j]) for j in shown])
        ax.axvline(0, color="black", linewidth=0.8)
        over = "" if len(effect) == 1 else f", mean of {len(effect):,} rows"
        ax.set_xlabel(f"Risk added over a typical row's{over}")
        self.ax_, self.figure_ = ax, ax.figure
        return self
