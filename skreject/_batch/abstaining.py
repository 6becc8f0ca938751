"""The network that learns to abstain."""

from typing import Any, Self

from numpy.typing import ArrayLike

from skreject._batch.base import BatchRegressor
from skreject._batch.blend.fitting import first_learner
from skreject._batch.calibration.rows import Request
from skreject._batch.domain.fitting import no_limits
from skreject._batch.effects.new_values import add_new_values
from skreject._batch.effects.random_effects import add_random_effects
from skreject._batch.folds.splits import N_FOLDS, check_splitter
from skreject._batch.learners.learner import Fit
from skreject._batch.learners.network.plan import AUTO_EPOCHS, check_parameters
from skreject._batch.learners.trees import fit_trees
from skreject._batch.recipe import Recipe
from skreject._batch.risk.fitting import read_gate
from skreject._batch.tools.threads import one_blas_thread
from skreject._contract import fresh_fit
from skreject._params import check_number, raise_invalid
from skreject._targets import Targets

# Where the neighbours get no share in the prediction, so few give their signals at much less cost.
SIGNAL_NEIGHBORS = 4

# The paper's method, with the settings of its Hill experiment.
PAPER: dict[str, Any] = {
    "alpha_init": 0.1,
    "hidden_layer_sizes": (200, 200),
    "activation": "elu",
    "n_members": 1,
    "n_frequencies": 0,
    "input_scaling": "standard",
    "scale_labels": False,
    "solver": "sgd",
    "learning_rate": 1e-4,
    "weight_decay": 0.0,
    "batch_size": 12,
    "max_epochs": 200,
    "steps_per_epoch": None,
    "early_stopping": False,
    "two_sided": False,
    "alpha_gains": (1.0, 1.0),
    "alpha_clip": (0.8, 1.25),
    "trees": False,
    "n_neighbors": 0,
    "decision": "gate",
}


class AbstainingRegressor(BatchRegressor):
    """A neural network that learns which rows to refuse, blended with boosted trees.

    Beside its prediction the network has a gate a, and it minimises (1 − a)·error − α·log(1 − a),
    so that noisy rows stop pulling on the fit. The price α adapts after each epoch, and a variance
    stage follows. This is the method of "Abstention in Regression"
    (doi:10.7712/120223.10366.19843), which `from_paper` gives without any addition.

    It takes raw tables: numbers, categories, booleans, dates and gaps. Training uses TensorFlow and
    LightGBM. A fitted model is plain arrays, and predicts without either.

    Parameters
    ----------
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse, or with an error target, the most that may be refused. With no
        target, rows are refused whose expected loss is over twice the mean loss.
    max_rmse : float or list of float, default=None
        Refuse as few rows as bring the RMSE of the others down to this, in the units of `y`. A
        list gives each output its own limit.
    tolerance : float or list of float, default=None
        A row misses if its error is over this; a list limits each output. Rows are then ranked by
        their chance of a miss, and with no other target refused where that is over a half.
    relative_tolerance : float or list of float, default=None
        A row misses if an output's error is over this share of its label's size, plus `tolerance`.
    max_miss_rate : float in (0, 1), default=None
        Refuse as few rows as bring the share of misses among the answers down to this.
    per_group : str or int, default=None
        A column's name or position. The targets and the intervals then hold within each of its
        values; rare values are pooled.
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
        The number of folds; "auto" is 5. They keep groups, copies and near copies together, and
        are made of contiguous blocks if the order of the rows matters. Each member holds one out.
    cv : int, splitter or iterable of splits, default=None
        The folds to use instead.
    n_frequencies : int or "auto", default="auto"
        Learned periodic features per column; 0 for none. With "auto" a short trial decides.
    input_scaling : {"auto", "standard", None}, default="auto"
        "standard" centres and divides. "auto" also squashes extreme values, and adds the whitened
        principal directions if the trial favours them.
    scale_labels : bool, default=True
        Standardise each output for the network.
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
    loss : {"abstention", "squared_error"}, default="abstention"
        What the network minimises: the paper's loss (5), or its baseline.
    trees : bool, default=True
        Blend boosted trees with the network, weighed on held-out rows.
    n_neighbors : int, default=16
        How many of the nearest training rows join the blend and warn of errors. The model then
        keeps training rows. With 0 it keeps no features of any, and so has no random effects.
    decision : {"risk", "gate"}, default="risk"
        "risk" ranks by the expected loss and sets the threshold on held-out rows. "gate" is the
        paper's rule: the network alone predicts, and abstains where a is over 0.5; the targets
        then only steer α.
    refuse_outside : bool, default=True
        Refuse a row that lies far from all training rows, or in which a column that the model
        relies on is out of range, unknown or unexpectedly missing.
    verbose : int, default=0
        From 1, show a progress bar of all stages, with α, the abstained share and the error.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the weights and the batches.

    Attributes
    ----------
    history_ : dict of ndarray of shape (max_epochs,)
        Per epoch, averaged over the members: "alpha", "train_loss" (equation 5), "train_error" (the
        RMSE of the rows that the gate answers, NaN if none), "train_abstention" (the gate's share),
        and the same three for "validation". Large sets are sampled.
    threshold_ : float
        Rows are refused where their risk is over this. With `per_group`, it is for the rare values.
    targets_met_ : bool
        Whether the held-out rows show that every given target holds.
    cv_strategy_ : {"shuffled", "blocks", "groups", "given"}
        How rows were held out.
    cv_reason_ : str
        Why, in a sentence.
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
        max_rmse: float | list[float] | None = None,
        tolerance: float | list[float] | None = None,
        relative_tolerance: float | list[float] | None = None,
        max_miss_rate: float | None = None,
        per_group: str | int | None = None,
        max_normalized_mse: float | None = None,
        hidden_layer_sizes: tuple[int, ...] | str = "auto",
        activation: str = "silu",
        n_members: int | str = "auto",
        n_folds: int | str = "auto",
        cv: Any = None,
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
        loss: str = "abstention",
        trees: bool = True,
        n_neighbors: int = 16,
        decision: str = "risk",
        refuse_outside: bool = True,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.max_miss_rate = max_miss_rate
        self.per_group = per_group
        self.max_normalized_mse = max_normalized_mse
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.n_members = n_members
        self.n_folds = n_folds
        self.cv = cv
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
        self.loss = loss
        self.trees = trees
        self.n_neighbors = n_neighbors
        self.decision = decision
        self.refuse_outside = refuse_outside
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_paper(cls, **params: Any) -> Self:
        """Make the paper's method, with every addition turned off.

        Parameters
        ----------
        **params : dict
            The targets, and any other parameter. The layers, the batch size, the learning rate,
            the epochs and `alpha_init` default to those of the paper's Hill experiment.

        Returns
        -------
        model : AbstainingRegressor
            An unfitted model.
        """
        return cls(**PAPER | params)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the learners, learn where their blend errs, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array or a data frame of numbers, categories and dates, which may have gaps.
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
        cv = N_FOLDS if self.n_folds == "auto" else self.n_folds
        cv = cv if self.cv is None else self.cv
        check_splitter(cv)
        with fresh_fit(self):
            self._gate_targets_ = self._steering() if self.decision == "gate" else None
            data = self._check_data(X, y, sample_weight, groups)
            from skreject._batch.learners.network.fitting import NetworkFitter

            network = NetworkFitter(self)
            with one_blas_thread():
                self._fit(self._recipe(network, cv), data, self._draw_seed())
            self.history_ = network.history
        return self

    def _recipe(self, network: Fit, cv: Any) -> Recipe:
        recipe = Recipe(
            {"network": network},
            cv,
            most_folds=None if isinstance(self.n_members, str) else self.n_members,
            verbose=bool(self.verbose),
        )
        if self.decision == "gate":
            return recipe._replace(blend=first_learner, risk=read_gate, domain=no_limits)
        if self.trees:
            recipe = recipe._replace(learners=recipe.learners | {"trees": fit_trees})
        if self.n_neighbors:
            counts = {self.n_neighbors, min(self.n_neighbors, SIGNAL_NEIGHBORS)}
            recipe = recipe._replace(
                n_neighbors=sorted(counts, reverse=True),
                effects=[add_random_effects, add_new_values],
            )
        return recipe if self.refuse_outside else recipe._replace(domain=no_limits)

    def _check_targets(self) -> None:
        super()._check_targets()
        check_number("max_normalized_mse", self.max_normalized_mse, 0, also=[None])
        for name in ("max_rmse", "max_miss_rate"):
            if self.max_normalized_mse is not None and getattr(self, name) is not None:
                allowed = f"None when {name} is given"
                raise_invalid("max_normalized_mse", allowed, self.max_normalized_mse)

    def _steering(self) -> tuple[Targets, float | None]:
        """The targets, which steer α while the network trains."""
        return Targets.of(self), self.max_normalized_mse

    def _request(self) -> Request:
        # The paper's threshold goes with the targets that the gate was trained for. Others can
        # only be met by moving it.
        return (super()._request())._replace(
            max_normalized_mse=self.max_normalized_mse,
            by_loss=self._gate_targets_ is not None,
            fixed=self._gate_targets_ == self._steering(),
        )
