"""What a stage of effects is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skreject._batch.columns.scaling import Rows
from skreject._batch.effects.factors import Factor
from skreject._batch.held_out import HeldOut
from skreject._batch.tools.arrays import Mask
from skreject._data import Floats


class Effects(NamedTuple):
    """The factors so far, and what they make of the held-out rows, as (rows, outputs)."""

    factors: list[Factor]
    prediction: Floats
    # The factor on the variance: for a row's own fold's models, and for all folds' together.
    inflation: Floats
    inflation_as_new: Floats


class Blended(NamedTuple):
    """The model before any effect."""

    predict: Callable[[Rows], Floats]
    relied: Mask  # the features that the prediction depends on


FitEffects = Callable[[HeldOut, Blended, Effects, np.random.Generator], Effects]
