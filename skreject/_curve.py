"""The loss and the risk-coverage curve."""

from typing import NamedTuple

import numpy as np

from skreject._data import Floats

# A target for the error counts as reached only on this many rows or more.
MIN_SUPPORT = 20


class Curve(NamedTuple):
    """One point per group of equal scores, the most trusted group first."""

    coverage: Floats  # c: the share of weight so far
    loss: Floats  # L: the weighted loss so far, over the total weight
    score: Floats


def row_loss(y: Floats, prediction: Floats) -> Floats:
    """Each row's squared error, averaged over outputs."""
    errors = y.reshape(len(y), -1) - prediction.reshape(len(y), -1)
    errors *= errors
    return errors[:, 0] if errors.shape[1] == 1 else errors.mean(axis=1)


def cumulate(score: Floats, weight: Floats, *columns: Floats) -> list[Floats]:
    """The distinct scores, highest first, and each column's running sum after each of them.

    Rows without weight are left out.
    """
    order = np.argsort(score)[::-1]
    if not weight.all():
        order = order[weight[order] > 0]
    ranked = score[order]
    last = np.append(ranked[1:] != ranked[:-1], True)
    # Each pass over the rows costs a good part of the sort, so idle ones are skipped.
    ends = slice(None) if last.all() else np.flatnonzero(last)
    sums = (np.cumsum(c[: len(order)] if (c == c[0]).all() else c[order]) for c in columns)
    return [ranked[ends], *(values[ends] for values in sums)]


def curve(loss: Floats, score: Floats, weight: Floats) -> Curve:
    """Coverage and loss as more and more of the rows are answered."""
    scores, covered, lost = cumulate(score, weight, weight, weight * loss)
    return Curve(covered / covered[-1], lost / covered[-1], scores)
