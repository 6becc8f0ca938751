"""What differs between the batch estimators' fits: each supplies its own stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from skreject._batch.blend.fitting import FitBlend, fit_blend
from skreject._batch.domain.fitting import FitDomain, fit_domain
from skreject._batch.effects.effects import FitEffects
from skreject._batch.learners.learner import Fit
from skreject._batch.risk.fitting import FitRisk, fit_risk


class Recipe(NamedTuple):
    """The stages that `fit_pipeline` runs, in their order."""

    learners: dict[str, Fit]  # the first runs in the caller's thread, and any others beside it
    cv: Any  # a number of folds, or the user's splitter
    # The numbers of nearest rows to try. The first that the blend uses is kept, or else the last.
    n_neighbors: Sequence[int] = ()
    blend: FitBlend = fit_blend
    effects: Sequence[FitEffects] = ()
    risk: FitRisk = fit_risk
    domain: FitDomain = fit_domain

    strict: bool = True  # False leaves it to the learners which values they can use
    # Whether new rows get one model of all rows, and not the mean of the folds' models.
    refits: bool = False
    most_folds: int | None = None
    verbose: bool = False
