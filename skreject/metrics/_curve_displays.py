"""Plots of the error against the share of rows answered or refused."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skreject._curve import curve
from skreject._data import Floats
from skreject._params import check_flag
from skreject._unwrap import unwrap
from skreject.metrics._drawing import literal, new_axes
from skreject.metrics._scorers import respond
from skreject.metrics._scores import check_rows


class _CurveDisplay:
    """A curve on axes that a subclass defines."""

    _axis_labels: ClassVar[tuple[str, str]]
    _legend_corner: ClassVar[str]

    def __init__(
        self,
        *,
        curve: tuple[Floats, Floats],
        best: tuple[Floats, Floats] | None = None,
        chosen: tuple[float, float] | None = None,
        name: str | None = None,
    ) -> None:
        self.curve = curve
        self.best = best
        self.chosen = chosen
        self.name = name

    @staticmethod
    def _place(coverage: Any, risk: Any) -> tuple[Any, Any]:
        """The coordinates of points of the risk-coverage curve."""
        raise NotImplementedError

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a model's curve on some rows.

        Parameters
        ----------
        estimator : estimator
            A model with a reject option, wrapped or not. A stream estimator is run through
            `skreject.prequential`.
        X : array-like of shape (n_samples, n_features)
            Rows that the model has not seen.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, which count as repeats.
        name : str, default=None
            The curve's name in the legend; by default, the estimator's class.
        **kwargs
            Passed to `plot`, such as `ax`.

        Returns
        -------
        display : object
            The display, already drawn.
        """
        if name is None:
            name = type(unwrap(estimator).estimator).__name__
        return cls.from_predictions(
            y, *respond(estimator, X, y), sample_weight=sample_weight, name=name, **kwargs
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        y_score: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Plot the curve of some predictions and scores.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        y_pred : array-like of the same shape
            The predictions, abstained rows included.
        y_score : array-like of shape (n_samples,)
            As `score_samples` gives it: higher is more trusted, and negative means abstain.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, which count as repeats.
        name : str, default=None
            The curve's name in the legend.
        **kwargs
            Passed to `plot`, such as `ax`.

        Returns
        -------
        display : object
            The display, already drawn.
        """
        loss, score, weight = check_rows(y_true, y_pred, y_score, sample_weight)
        ranked, best = curve(loss, score, weight), curve(loss, -loss, weight)
        x, y = cls._place(ranked.coverage, ranked.loss / ranked.coverage)
        answered = np.count_nonzero(ranked.score >= 0)
        return cls(
            curve=(x, y),
            best=cls._place(best.coverage, best.loss / best.coverage),
            chosen=(float(x[answered - 1]), float(y[answered - 1])) if answered else None,
            name=name,
        ).plot(**kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        plot_best: bool = True,
        plot_random: bool = True,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the curve, the chosen point and the two reference rankings, all in one colour.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure. Pass the same axes to compare models.
        name : str, default=None
            Replaces the display's name in the legend.
        plot_best : bool, default=True
            Draw the curve of these predictions when ranked by their true loss.
        plot_random : bool, default=True
            Draw the level that a random ranking would give.
        **line_kwargs
            Passed to matplotlib's `plot` for the curve.

        Returns
        -------
        display : object
            This display.
        """
        check_flag("plot_best", plot_best)
        check_flag("plot_random", plot_random)
        ax = new_axes() if ax is None else ax
        name = self.name if name is None else name
        label = literal(line_kwargs.pop("label", "Model" if name is None else name))
        # Tied rows enter together, so the curve is a staircase, and its area is the metric.
        (self.line_,) = ax.plot(*self.curve, label=label, drawstyle="steps-pre")
        self.line_.set(**line_kwargs)

        def add(x: Any, y: Any, label: str, **style: Any) -> Any:
            # One entry explains a style for every model on the axes.
            listed = any(line.get_label() == label for line in ax.lines)
            color = self.line_.get_color()
            return ax.plot(x, y, color=color, label=None if listed else label, **style)[0]

        self.chosen_point_ = self.best_line_ = self.random_line_ = None
        if self.chosen is not None:
            self.chosen_point_ = add(
                *self.chosen, "chosen point", marker="o", ls="", mec="black", zorder=3
            )
        if plot_best and self.best is not None:
            self.best_line_ = add(
                *self.best, "best possible ranking", ls="--", lw=1, drawstyle="steps-pre"
            )
        if plot_random:
            self.random_line_ = add([0, 1], [self.curve[1][-1]] * 2, "random ranking", ls=":", lw=1)

        ax.set(xlabel=self._axis_labels[0], ylabel=self._axis_labels[1])
        # Models come first in the legend, then the styles that they share.
        shared = ("chosen point", "best possible ranking", "random ranking")
        handles = sorted(ax.get_legend_handles_labels()[0], key=lambda h: h.get_label() in shared)
        # Searching for the best corner would take longer than drawing a long curve.
        ax.legend(handles=handles, loc=self._legend_corner)
        self.ax_, self.figure_ = ax, ax.figure
        return self


class RiskCoverageDisplay(_CurveDisplay):
    """The mean loss of the answered rows against the share answered.

    Make one with `from_estimator` or `from_predictions`.

    Parameters
    ----------
    curve : tuple of two ndarrays
        The coverage and risk of each point, the most trusted rows first.
    best : tuple of two ndarrays, default=None
        The same for the ranking by true loss.
    chosen : tuple of two floats, default=None
        The point of the decision as made; None if no row was answered.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    line_, chosen_point_, best_line_, random_line_ : matplotlib Line2D or None
        What was drawn.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skreject.metrics import RiskCoverageDisplay
    >>> RiskCoverageDisplay.from_predictions([0, 0], [2, 5], [1, -1]).chosen
    (0.5, 4.0)
    """

    _axis_labels = ("Coverage: the share of rows answered", "Risk: their mean squared error")
    _legend_corner = "upper left"

    @staticmethod
    def _place(coverage: Any, risk: Any) -> tuple[Any, Any]:
        return coverage, risk


class RMSERejectDisplay(_CurveDisplay):
    """The RMSE of the answered rows against the share refused.

    Make one with `from_estimator` or `from_predictions`.

    Parameters
    ----------
    curve : tuple of two ndarrays
        The share refused and RMSE of each point, the most trusted rows first.
    best : tuple of two ndarrays, default=None
        The same for the ranking by true loss.
    chosen : tuple of two floats, default=None
        The point of the decision as made; None if no row was answered.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    line_, chosen_point_, best_line_, random_line_ : matplotlib Line2D or None
        What was drawn.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skreject.metrics import RMSERejectDisplay
    >>> RMSERejectDisplay.from_predictions([0, 0], [2, 5], [1, -1]).chosen
    (0.5, 2.0)
    """

    _axis_labels = ("Share of rows refused", "RMSE of the answered rows")
    _legend_corner = "upper right"

    @staticmethod
    def _place(coverage: Any, risk: Any) -> tuple[Any, Any]:
        return 1 - coverage, np.sqrt(risk)
