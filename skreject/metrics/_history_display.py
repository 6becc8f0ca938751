"""The plot of a network's training."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skreject._params import raise_invalid
from skreject._unwrap import unwrap
from skreject.metrics._drawing import new_axes

_PANELS = {
    "alpha": "α, the price of abstaining",
    "loss": "Loss",
    "error": "RMSE where the gate answers",
    "abstention": "Share that the gate refuses",
}


class HistoryDisplay:
    """α, and the loss, error and abstained share on training and validation rows, per epoch.

    Parameters
    ----------
    history : dict of ndarray
        The `history_` of an `AbstainingRegressor`.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        One line for each key of `history`.
    axes_ : ndarray of four matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skreject import AbstainingRegressor
    >>> from skreject.datasets import make_hill
    >>> from skreject.metrics import HistoryDisplay
    >>> model = AbstainingRegressor(max_epochs=3, random_state=0)
    >>> display = HistoryDisplay.from_estimator(model.fit(*make_hill(200, random_state=0)))
    >>> len(display.lines_)
    7
    """

    def __init__(self, history: Mapping[str, ArrayLike]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, axes: Any = None) -> Self:
        """Plot a fitted network's history.

        Parameters
        ----------
        estimator : estimator
            A fitted `AbstainingRegressor`, wrapped or not.
        axes : array-like of four matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        display : HistoryDisplay
            The display, already drawn.
        """
        network = unwrap(estimator).estimator
        check_is_fitted(network)
        if not hasattr(network, "history_"):
            raise_invalid("estimator", "an AbstainingRegressor, which has a history_", network)
        return cls(network.history_).plot(axes)

    def plot(self, axes: Any = None) -> Self:
        """Draw the four panels.

        Parameters
        ----------
        axes : array-like of four matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        display : HistoryDisplay
            This display.
        """
        panels = np.ravel(new_axes(2, 2, figsize=(8, 5.5)) if axes is None else axes)
        if len(panels) != len(_PANELS):
            raise_invalid("axes", "four matplotlib Axes", axes)
        self.lines_ = {}
        for ax, (quantity, title) in zip(panels, _PANELS.items(), strict=True):
            for rows in [""] if quantity == "alpha" else ["train", "validation"]:
                key = f"{rows}_{quantity}".lstrip("_")
                values = np.asarray(self.history[key])
                # The marker shows an epoch between two that have no error.
                (self.lines_[key],) = ax.plot(
                    np.arange(1, len(values) + 1), values, ".-", markersize=3, label=rows
                )
            ax.set(title=title, xlabel="Epoch")
            ax.locator_params(axis="x", integer=True)
        panels[0].set_yscale("log")
        panels[1].legend()
        self.axes_, self.figure_ = panels, panels[0].figure
        return self
