"""The stream paper's regressor."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skreject._contract import Stored, fresh_fit
from skreject._data import Floats, check_features, check_labels
from skreject._online.limits import MAX_WINDOW
from skreject._online.shapes import as_columns
from skreject._params import check_choice, check_flag, check_number
from skreject._storage import raise_damaged


class WindowedKNeighborsRegressor(RegressorMixin, Stored):
    """Exact k-nearest-neighbour regression on the latest rows of a stream.

    A feature that a query lacks is left out of its distances. One that a learned row lacks is
    stored as the window's mean, and a row with no features at all is not stored. Among equally
    near rows, the newer comes first.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of rows to average; all of them while there are fewer.
    window_size : int, default=1000
        The number of latest rows to keep, up to 1,000,000.
    weights : {"uniform", "distance"}, default="uniform"
        Weigh neighbours equally, or by their inverse distance.
    scale : bool, default=True
        Divide each feature by its standard deviation in the window, measured anew eight times per
        turn of the window. Values more than eight deviations out do not count toward it.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.
    n_outputs_ : int
        The number of outputs.

    Examples
    --------
    >>> from skreject import WindowedKNeighborsRegressor
    >>> model = WindowedKNeighborsRegressor(n_neighbors=2, window_size=3)
    >>> model.fit([[0], [1], [2]], [0, 10, 20]).predict([[0]])
    array([5.])
    >>> model.partial_fit([[3]], [30]).predict([[0]])  # the first row has left the window
    array([15.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        window_size: int = 1000,
        *,
        weights: str = "uniform",
        scale: bool = True,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.window_size = window_size
        self.weights = weights
        self.scale = scale

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Empty the window, and add these rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self : WindowedKNeighborsRegressor
            The fitted estimator.
        """
        from skreject._online.engine.regressors.nearest import NeighborMean

        with fresh_fit(self):
            rows = check_features(self, X, reset=True)
            labels = check_labels(y, len(rows))
            self._label_shape_ = labels.shape[1:]
            self.n_outputs_ = labels[0].size
            parameters = self._checked_parameters()
            self._neighbors_ = NeighborMean(rows.shape[1], self.n_outputs_, *parameters)
            self._neighbors_.learn(rows.copy(), as_columns(labels, self.n_outputs_))
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add rows to the window.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order, with NaN for missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.

        Returns
        -------
        self : WindowedKNeighborsRegressor
            The fitted estimator.
        """
        if not hasattr(self, "_neighbors_"):
            return self.fit(X, y)
        rows = check_features(self, X)
        self._neighbors_.learn(rows.copy(), as_columns(check_labels(y, len(rows)), self.n_outputs_))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict each row from the window as it stands.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        prediction : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Shaped like `y`.
        """
        check_is_fitted(self)
        rows = np.require(check_features(self, X), requirements="W")
        return self._neighbors_.predict(rows).reshape(-1, *self._label_shape_)

    def _check_state(self) -> None:
        window = vars(self).get("_neighbors_")
        if window and window.shape != (self.n_features_in_, self.n_outputs_):
            raise_damaged("the window", "does not fit the numbers of features and outputs")

    def _checked_parameters(self) -> tuple[int, int, bool, bool]:
        """The number of neighbours, the window's size, and whether to weigh and to scale."""
        check_number("window_size", self.window_size, 1, MAX_WINDOW, integer=True)
        check_number("n_neighbors", self.n_neighbors, 1, self.window_size, integer=True)
        check_choice("weights", self.weights, ["uniform", "distance"])
        check_flag("scale", self.scale)
        k, size = int(self.n_neighbors), int(self.window_size)
        return k, size, self.weights == "distance", bool(self.scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags
