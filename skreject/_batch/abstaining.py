"""The network that learns to abstain."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skreject._batch.base import DEFAULT_THRESHOLD, BatchRegressor, Estimate, HeldOut
from skreject._batch.network.plan import AUTO_EPOCHS, check_parameters
from skreject._contract import fresh_fit
from skreject._curve import Threshold, choose_threshold
from skreject._data import check_features, check_groups, check_labels, check_weights
from skreject._params import check_number, raise_invalid


class AbstainingRegressor(BatchRegressor):
    """A neural network that learns which rows to refuse.

    Beside its prediction the network has a gate a, and it minimises (1 − a)·error − α·log(1 − a),
    so that noisy rows stop pulling on the fit. The price α adapts after each epoch, and a variance
    stage follows. This is the method of "Abstention in Regression"
    (doi:10.7712/120223.10366.19843), with additions that each have a parameter to turn them off.

    Training uses TensorFlow. A fitted model is plain arrays, and predicts without it.

    Parameters
    ----------
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse, or with an error target, the most that may be refused. With no
        target, rows are refused whose expected loss is over twice the mean loss.
    max_rmse : float, default=None
        Refuse as few rows as bring the RMSE of the others down to this, in the units of `y`.
    max_normalized_mse : float, default=None
        The paper's error target, in place of `max_rmse`: the answered rows' squared error, summed
        over outputs, over the square of their largest label.
    hidden_layer_sizes : tuple of int or "auto", default="auto"
        Each member's layer widths. "auto" grows with the number of rows.
    activation : {"silu", "relu", "elu"}, default="silu"
        The hidden layers' activation.
    n_members : int or "auto", default="auto"
        How many networks are trained and averaged: 10 below 3,000 rows, else 5.
    n_folds : int or "auto", default="auto"
        The rows are dealt into so many folds, and each member validates on one. "auto" is one per
        member, and at least 5.
    n_frequencies : int or "auto", default="auto"
        Learned periodic features per column; 0 for none. With "auto" a short trial decides.
    input_scaling : {"auto", "standard", None}, default="auto"
        "standard" centres and divides. "auto" also squashes extreme values, and adds the whitened
        principal directions if the trial favours them.
    scale_labels : bool, default=True
        Standardise each output for training, and pull wild labels in.
    solver : {"soap", "adam", "sgd"}, default="soap"
        "soap" is Adam in the eigenbasis of the gradients; like "adam", it warms up and then decays
        the rate to 0. "sgd" is the paper's: Nesterov momentum 0.9 and a rate decay of 1e-6.
    learning_rate : float, default=0.02
        The highest learning rate.
    weight_decay : float or "auto", default="auto"
        With "auto" the trial decides.
    batch_size : int or "auto", default="auto"
        Rows per step.
    max_epochs : int, default=20
        How many epochs to train. After each, α adapts and `history_` gets an entry.
    steps_per_epoch : int, "auto" or None, default="auto"
        None makes an epoch one pass over the rows. "auto" gives few rows many passes, and
        twice as many where the trial finds little noise.
    early_stopping : bool, default=True
        Go back to the best epoch if the last is clearly worse on the validation rows.
    alpha_init : float or "auto", default="auto"
        The first α, in the squared units of `y`. "auto" is half the labels' variance.
    alpha_gains : pair of float, default=(2.0, 2.0)
        How strongly α reacts to the error, and to the abstained share.
    alpha_clip : pair of float or None, default=(0.5, 2.0)
        The smallest and largest factor by which α changes in one epoch.
    two_sided : bool, default=True
        Steer α toward the targets from both sides. False is Algorithm 1 as printed, which reacts
        only when a target is exceeded.
    n_neighbors : int, default=16
        How many of the nearest training rows correct the prediction, if that helps on held-out
        rows. The model then keeps training rows. With 0 it keeps no features of any.
    decision : {"risk", "gate"}, default="risk"
        "risk" ranks by the expected loss and sets the threshold on held-out rows. "gate" is the
        paper's rule: abstain where a is over 0.5; the targets then only steer α.
    refuse_outside : bool, default=True
        Refuse rows clearly outside the training data. The "gate" decision never does.
    verbose : int, default=0
        From 1, show a progress bar with α, the abstained share and the error.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the weights and the batches.

    Attributes
    ----------
    history_ : dict of ndarray of shape (max_epochs,)
        Per epoch, averaged over the members: "alpha", "train_loss" (equation 5), "train_error" (the
        RMSE of the rows that the gate answers, NaN if none), "train_abstention" (the gate's share),
        and the same three for "validation". Large sets are sampled.
    threshold_ : float
        Rows are refused when the log of their expected loss, over the mean loss, is above this.
    targets_met_ : bool
        False if the error target was out of reach.
    n_outputs_ : int
        The number of outputs.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        The column names, if `X` had any.

    Examples
    --------
    >>> from skreject import AbstainingRegressor
    >>> from skreject.datasets import make_hill
    >>> X, y = make_hill(1000, random_state=0)
    >>> model = AbstainingRegressor(max_abstention=0.3, random_state=0).fit(X, y)
    >>> model.predict_abstain([[5.0, 0.5], [5.0, 4.0]])  # the second is where labels are noise
    array([False,  True])
    """

    def __init__(
        self,
        *,
        max_abstention: float | None = None,
        max_rmse: float | None = None,
        max_normalized_mse: float | None = None,
        hidden_layer_sizes: tuple[int, ...] | str = "auto",
        activation: str = "silu",
        n_members: int | str = "auto",
        n_folds: int | str = "auto",
        n_frequencies: int | str = "auto",
        input_scaling: str | None = "auto",
        scale_labels: bool = True,
        solver: str = "soap",
        learning_rate: float = 0.02,
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        max_epochs: int = AUTO_EPOCHS,
        steps_per_epoch: int | str | None = "auto",
        early_stopping: bool = True,
        alpha_init: float | str = "auto",
        alpha_gains: tuple[float, float] = (2.0, 2.0),
        alpha_clip: tuple[float, float] | None = (0.5, 2.0),
        two_sided: bool = True,
        n_neighbors: int = 16,
        decision: str = "risk",
        refuse_outside: bool = True,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.max_normalized_mse = max_normalized_mse
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.n_members = n_members
        self.n_folds = n_folds
        self.n_frequencies = n_frequencies
        self.input_scaling = input_scaling
        self.scale_labels = scale_labels
        self.solver = solver
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.steps_per_epoch = steps_per_epoch
        self.early_stopping = early_stopping
        self.alpha_init = alpha_init
        self.alpha_gains = alpha_gains
        self.alpha_clip = alpha_clip
        self.two_sided = two_sided
        self.n_neighbors = n_neighbors
        self.decision = decision
        self.refuse_outside = refuse_outside
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the network, then learn its variance and set its threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features; NaN marks a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for training and for the shares in the targets.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are held out together, so that the targets hold for unseen groups.

        Returns
        -------
        self : AbstainingRegressor
            The fitted model.
        """
        self._check_targets()
        check_parameters(self)
        with fresh_fit(self):
            features = check_features(self, X, reset=True)
            labels = check_labels(y, len(features))
            weight = check_weights(sample_weight, len(features))
            units = None if groups is None else check_groups(groups, len(features))
            if units is not None and not np.ptp(units[weight > 0]):
                raise ValueError("groups must hold at least 2 groups that have weight; got 1.")
            from skreject._batch.network.fitting import fit_network

            self._describe_labels(labels, weight)
            self._predictor_, held_out, self.history_ = fit_network(
                self, features, labels.reshape(len(labels), -1), weight, units
            )
            self._set_threshold(
                held_out, self._at_gate(held_out) if self.decision == "gate" else None
            )
        return self

    def _estimate(self, X: Any) -> Estimate:
        return self._predictor_.estimate(check_features(self, X))

    def _check_targets(self) -> None:
        super()._check_targets()
        check_number("max_normalized_mse", self.max_normalized_mse, 0, also=[None])
        if self.max_normalized_mse is not None and self.max_rmse is not None:
            raise_invalid(
                "max_normalized_mse", "None when max_rmse is given", self.max_normalized_mse
            )

    def _error_target(self) -> str:
        if self.max_normalized_mse is None:
            return super()._error_target()
        return f"max_normalized_mse={self.max_normalized_mse:g}"

    def _rmse_target(self, held_out: HeldOut, threshold: float) -> float | None:
        """The error target as an RMSE, for the rows that `threshold` answers."""
        if self.max_normalized_mse is None:
            return self.max_rmse
        assert held_out.peak is not None
        answered = held_out.peak[held_out.risk <= max(threshold, held_out.risk.min())]
        return float(abs(answered.max()) * np.sqrt(self.max_normalized_mse / self.n_outputs_))

    def _choose_threshold(self, held_out: HeldOut) -> Threshold | None:
        if self.max_normalized_mse is None:
            return super()._choose_threshold(held_out)
        # Refusing rows can lower the largest answered label, and so tighten the target.
        threshold = np.inf
        while True:
            target = self._rmse_target(held_out, threshold)
            chosen = choose_threshold(*held_out[:3], self.max_abstention, target)
            if chosen.value >= threshold or not chosen.met:
                return chosen
            threshold = chosen.value

    def _at_gate(self, held_out: HeldOut) -> Threshold:
        """The paper's fixed threshold, and what it reaches on the held-out rows."""
        weight = held_out.weight * (held_out.risk <= DEFAULT_THRESHOLD)
        rmse = np.sqrt(weight @ held_out.loss / weight.sum()) if weight.any() else np.inf
        target = self._rmse_target(held_out, DEFAULT_THRESHOLD)
        abstention = 1 - weight.sum() / held_out.weight.sum()
        return Threshold(
            DEFAULT_THRESHOLD, bool(target is None or rmse <= target), abstention, rmse
        )
