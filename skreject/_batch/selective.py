"""The estimator that gives any regressor a reject option."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from skreject._batch.base import BatchRegressor
from skreject._batch.blend.fitting import first_learner
from skreject._batch.domain.fitting import fit_domain_of_table, no_limits
from skreject._batch.effects.new_values import add_new_values
from skreject._batch.folds.splits import N_FOLDS, check_splitter
from skreject._batch.learners.external import ExternalFitter
from skreject._batch.recipe import Recipe
from skreject._batch.tools.arrays import Indices
from skreject._batch.wrapping import (
    WrapperMixin,
    argument_for,
    check_model,
    repeats_for,
    seeded_clone,
)
from skreject._contract import fresh_fit
from skreject._data import Floats
from skreject._params import check_flag, check_number, check_seed, raise_invalid

N_NEIGHBORS = 10


class SelectiveRegressor(WrapperMixin, BatchRegressor):
    """Any regressor or pipeline, with a reject option.

    The predictions are the wrapped model's own. Its out-of-fold errors teach a second model the
    expected loss of a row, from the inputs, the prediction, the nearest training rows and any
    spread that the model offers: that of a forest, of bagging or voting, or `return_std`.

    Parameters
    ----------
    estimator : regressor
        It is cloned, and fitted once per fold and once on all rows. It gets a data frame as it
        came, text columns and missing values included. A `FrozenEstimator` is not fitted again;
        then give `fit` rows that it has not seen.
    max_abstention : float in [0, 1), default=None
        The share of rows to refuse; with an error target, the most to refuse. With no target, a
        row is refused if its expected loss is over twice the mean loss.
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
    cv : int, splitter or iterable of splits, default=5
        An integer gives that many folds. They keep groups, copies and near copies together, and
        are made of contiguous blocks if the order of the rows matters. A `FrozenEstimator` is
        judged on all rows, and needs no folds.
    refuse_outside : bool, default=True
        Refuse a row that lies far from all training rows, or in which a column that the model
        relies on is out of range, unknown or unexpectedly missing.
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the risk model, and any `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : regressor
        The wrapped model, fitted on all rows.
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
        The number of columns; not set for a plain list of documents.
    feature_names_in_ : ndarray of str
        The columns' names, if they had any.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> from skreject import SelectiveRegressor
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(
    ...     HistGradientBoostingRegressor(max_iter=30), max_abstention=0.3, random_state=0
    ... ).fit(*make_hill(1000, random_state=0))
    >>> X, y, truth = make_hill(1000, return_truth=True, random_state=1)
    >>> bool(model.predict_abstain(X)[truth.outlier].mean() > 0.9)
    True
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        max_abstention: float | None = None,
        max_rmse: float | list[float] | None = None,
        tolerance: float | list[float] | None = None,
        relative_tolerance: float | list[float] | None = None,
        max_miss_rate: float | None = None,
        per_group: str | int | None = None,
        cv: Any = 5,
        refuse_outside: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.max_miss_rate = max_miss_rate
        self.per_group = per_group
        self.cv = cv
        self.refuse_outside = refuse_outside
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model, learn where it errs, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the wrapped model takes, but not sparse.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Finite labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the wrapped model, or a pipeline's last step, and for the reject option.
            A model that takes none gets whole-number weights as repeated rows.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, if new rows will come from new groups.
        **params : dict
            Further arguments of the wrapped model's `fit`. With metadata routing, each goes
            where it was requested.

        Returns
        -------
        self : SelectiveRegressor
            The fitted estimator.
        """
        self._check_parameters()
        with fresh_fit(self):
            data = table, labels, weight, _ = self._check_data(X, y, sample_weight, groups)
            kept, seed = np.flatnonzero(weight), self._draw_seed()
            if len(kept) == 1:
                raise ValueError("Learning a reject option needs 2 rows with weight; got 1 sample.")
            model, cv, repeats = self.estimator, N_FOLDS, np.ones(len(kept), np.intp)
            if not isinstance(model, FrozenEstimator):
                model, cv = (
                    seeded_clone(model, None if self.random_state is None else seed),
                    self.cv,
                )
                params, counts = self._route(
                    None if sample_weight is None else weight, groups, params
                )
                repeats = np.broadcast_to(counts, len(weight))[kept]
            elif params:
                raise TypeError(f"A FrozenEstimator takes no fit parameters; got {sorted(params)}.")
            fitter = ExternalFitter(model, table, labels, params, kept, repeats, self.n_jobs)
            recipe = Recipe(
                {"model": fitter},
                cv,
                n_neighbors=[N_NEIGHBORS],
                blend=first_learner,
                effects=[add_new_values],
                domain=fit_domain_of_table if self.refuse_outside else no_limits,
                strict=False,
                refits=not isinstance(model, FrozenEstimator),
            )
            self._fit(recipe, data, seed)
            assert fitter.fitted is not None
            self.estimator_ = fitter.fitted.model
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Say how metadata is routed: to this estimator, and to the wrapped model's `fit`.

        Returns
        -------
        routing : MetadataRouter
            As scikit-learn's meta-estimators give it.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        inner = get_routing_for_object(self.estimator)
        # The weights of the reject option are the model's too, unless it has declined them.
        if hasattr(inner, "fit") and inner.fit.requests.get("sample_weight", False) is None:
            inner.fit.add_request(param="sample_weight", alias=True)
        return router.add(estimator=inner, method_mapping=mapping)

    def _route(
        self, weight: Floats | None, groups: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], Indices | int]:
        """The arguments of the wrapped model's `fit`, and how often it is to see each row."""
        given = {
            "sample_weight": weight,
            "groups": groups if groups is None else np.asarray(groups),
        }
        given = {name: values for name, values in given.items() if values is not None}
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, "fit", **given, **params).estimator.fit), 1
        arguments = {name: argument_for(name, self.estimator) for name in given}
        params = params | {key: given[name] for name, key in arguments.items() if key}
        if weight is not None and not arguments["sample_weight"]:
            return params, repeats_for(weight, self.estimator)
        return params, 1

    def _check_parameters(self) -> None:
        check_model(self.estimator)
        self._check_targets()
        check_splitter(self.cv)
        check_flag("refuse_outside", self.refuse_outside)
        check_number("n_jobs", self.n_jobs, integer=True, also=[None])
        if self.n_jobs == 0:
            raise_invalid("n_jobs", "an integer other than 0, or None", 0)
        check_seed(self.random_state)
