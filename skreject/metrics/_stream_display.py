"""The plot of a stream's error over time."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._data import Floats
from skreject._params import check_number
from skreject.metrics._drawing import literal, new_axes
from skreject.metrics._scorers import respond
from skreject.metrics._scores import check_rows


class StreamErrorDisplay:
    """A stream's error over time, with the rejected stretches shaded.

    Make one with `from_estimator` or `from_predictions`.

    Parameters
    ----------
    loss : ndarray of shape (n_samples,)
        Each row's squared error, in time order.
    abstain : ndarray of shape (n_samples,)
        True for each refused row.

    Attributes
    ----------
    line_, answered_line_ : matplotlib Line2D
        The RMSE of all rows, and of the answered rows, in each window.
    shading_ : matplotlib PolyCollection
        One band for each stretch of refused rows.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skreject.metrics import StreamErrorDisplay
    >>> errors, scores = [1, 1, 5, 5], [1, 1, -1, -1]
    >>> display = StreamErrorDisplay.from_predictions([0] * 4, errors, scores, window=2)
    >>> display.line_.get_ydata(), display.answered_line_.get_ydata()
    (array([1., 5.]), array([ 1., nan]))
    """

    def __init__(self, *, loss: Floats, abstain: NDArray[np.bool_]) -> None:
        self.loss = loss
        self.abstain = abstain

    @classmethod
    def from_estimator(cls, estimator: Any, X: ArrayLike, y: ArrayLike, **kwargs: Any) -> Self:
        """Plot what a model does on a stream. The model is not changed.

        Parameters
        ----------
        estimator : estimator
            A stream estimator, fitted or not, or a fitted batch estimator; wrapped or not.
        X : array-like of shape (n_samples, n_features)
            Rows in time order.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.
        **kwargs
            Passed to `plot`.

        Returns
        -------
        display : StreamErrorDisplay
            The display, already drawn.
        """
        return cls.from_predictions(y, *respond(estimator, X, y), **kwargs)

    @classmethod
    def from_predictions(
        cls, y_true: ArrayLike, y_pred: ArrayLike, y_score: ArrayLike, **kwargs: Any
    ) -> Self:
        """Plot the decisions that were made on a stream.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels, in time order.
        y_pred : array-like of the same shape
            The predictions, abstained rows included.
        y_score : array-like of shape (n_samples,)
            The scores: negative means abstain.
        **kwargs
            Passed to `plot`.

        Returns
        -------
        display : StreamErrorDisplay
            The display, already drawn.
        """
        loss, score, _ = check_rows(y_true, y_pred, y_score, None)
        return cls(loss=loss, abstain=score < 0).plot(**kwargs)

    def plot(self, ax: Any = None, *, window: int | None = None, name: str | None = None) -> Self:
        """Draw the error of all rows and of the answered rows, and shade the refused rows.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.
        window : int, default=None
            Each point is the RMSE of this many rows; by default, a 200th of the stream.
        name : str, default=None
            The title.

        Returns
        -------
        display : StreamErrorDisplay
            This display.
        """
        check_number("window", window, 1, integer=True, also=[None])
        n_rows = len(self.loss)
        starts = np.arange(0, n_rows, window or max(1, n_rows // 200))

        def mean(values: Floats, weight: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                return np.add.reduceat(values * weight, starts) / np.add.reduceat(weight, starts)

        everyone, answered = np.ones(n_rows), np.where(self.abstain, 0.0, 1.0)
        middle = mean(np.arange(n_rows, dtype=np.float64), everyone)
        ax = new_axes(figsize=(9, 3.5)) if ax is None else ax
        (self.line_,) = ax.plot(
            middle, np.sqrt(mean(self.loss, everyone)), color="0.35", lw=1, label="all rows"
        )
        (self.answered_line_,) = ax.plot(
            middle, np.sqrt(mean(self.loss, answered)), ".-", markersize=3, label="answered rows"
        )
        flips = np.flatnonzero(np.diff(self.abstain, prepend=False, append=False))
        first, after = flips.reshape(-1, 2).T
        self.shading_ = ax.broken_barh(
            np.column_stack([first - 0.5, after - first]),
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor="tab:red",
            alpha=0.2,
            linewidth=0,
            # Snapping to pixels would drop most stretches of a few rows, and widen the others.
            snap=False,
            label="refused",
        )
        ax.set(xlabel="Row", ylabel="RMSE", xlim=(-0.5, n_rows - 0.5))
        if name is not None:
            ax.set_title(literal(name))
        # The legend gets a strip of its own, since the peaks are what one looks for.
        ax.set_ylim(0, 1.12 * ax.get_ylim()[1])
        ax.legend(loc="upper right", ncols=3)
        self.ax_, self.figure_ = ax, ax.figure
        return self
