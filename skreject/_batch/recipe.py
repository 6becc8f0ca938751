"""What differs between the batch estimators' fits."""

from typing import Any, NamedTuple

from skreject._batch.learners.learner import Fit


class Recipe(NamedTuple):
    """An estimator's order to the pipeline."""

    learners: dict[str, Fit]  # the first runs in the caller's thread, and any others beside it
    cv: Any  # a number of folds, or the user's splitter
    n_neighbors: int
    refuse_outside: bool
    wraps: bool = False  # the prediction is the one learner's own, and it reads the table itself
    gate: bool = False  # the network's gate stands in for the risk model
    most_folds: int | None = None
    verbose: bool = False
