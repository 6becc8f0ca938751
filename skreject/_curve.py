"""The loss, the risk-coverage curve, and the choice of a threshold on it."""

from typing import NamedTuple

import numpy as np

from skreject._data import Floats

# An RMSE counts as reached only on this many held-out rows or more.
MIN_SUPPORT = 20


class Curve(NamedTuple):
    """One point per group of equal scores, the most trusted group first."""

    coverage: Floats  # c: the share of weight so far
    loss: Floats  # L: the weighted loss so far, over the total weight
    score: Floats


class Threshold(NamedTuple):
    """Rows whose risk is at most `value` are answered."""

    value: float
    met: bool
    abstention: float
    rmse: float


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


def choose_threshold(
    risk: Floats,
    loss: Floats,
    weight: Floats,
    max_abstention: float | None,
    max_rmse: float | None,
) -> Threshold:
    """Meet the targets, of which at least one is given, on held-out rows.

    A lower `risk` is more trusted. The value is infinite where every row can be answered.
    """
    weight = weight / weight[weight > 0].mean()
    # Squared losses could overflow in the units of y.
    unit = float(loss.max()) or 1.0
    loss = loss / unit
    scores, covered, lost, lost_squared, weight_squared = cumulate(
        -risk, weight, weight, weight * loss, weight * loss**2, weight**2
    )
    mse = lost / covered
    last = len(scores) - 1

    # The new row counts as one more, so that few held-out rows still answer the share asked for.
    needed = (covered[-1] + 1) * (1 - max_abstention) if max_abstention is not None else 0.0
    cap = int(np.searchsorted(covered, needed - 1e-9))
    chosen, met = cap, True
    if max_rmse is not None:
        rows = covered**2 / weight_squared
        # One standard error on top: the last of many noisy points under a line is often luck.
        bound = mse + np.sqrt(np.maximum(lost_squared / covered - mse**2, 0) / rows)
        # Among more rows, more small groups are tried, and one of them will look good.
        bound[rows < max(MIN_SUPPORT, np.sqrt(rows[-1])) - 1e-9] = np.inf
        reached = np.flatnonzero(np.sqrt(bound * unit) <= max_rmse)
        met = reached.size > 0 and reached[-1] >= min(cap, last)
        if met:
            chosen = last + 1 if reached[-1] == last else int(reached[-1])
        elif max_abstention is None:
            chosen = int(bound.argmin()) if np.isfinite(bound.min()) else last + 1

    at = min(chosen, last)
    return Threshold(
        value=-float(scores[chosen]) if chosen <= last else np.inf,
        met=bool(met),
        abstention=float(1 - covered[at] / covered[-1]),
        rmse=float(np.sqrt(mse[at] * unit)),
    )
