"""Which rows are held out, and which of them resemble each other too much to be kept apart."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ShuffleSplit, check_cv

from skreject._batch.rows import Indices, deal, sample
from skreject._data import Floats
from skreject._params import raise_invalid

# The risk model learns from this many rows, or from a fifth of them if that is more. Its cost
# then stays a small part of even a fast model's.
RISK_ROWS = 8000
# Rows in time order are kept together in at least this many blocks.
N_BLOCKS = 20


class Folds(NamedTuple):
    """Indices count the rows that have weight. No row is tested twice."""

    splits: list[tuple[Indices, Indices]]
    # Rows of one unit may share what a new row would not, so they never vouch for each other.
    unit: Indices


def check_splitter(cv: Any) -> None:
    """Require a number of folds, a splitter, or an iterable of splits."""
    counts = isinstance(cv, Integral) and int(cv) >= 2
    if isinstance(cv, str) or not (counts or hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise_invalid(
            "cv", "an integer from 2, a splitter, or an iterable of (train, test) indices", cv
        )


def make_folds(
    cv: Any, X: Any, y: Floats, kept: Indices, groups: Indices | None, rng: np.random.Generator
) -> Folds:
    """Split the `kept` rows. With `cv` None the model is frozen, and every row is held out."""
    rows = np.arange(len(kept))
    unit = rows if groups is None else np.unique(groups[kept], return_inverse=True)[1]
    if unit.max() == 0:
        raise ValueError(
            "Learning a reject option needs at least 2 rows with weight, from at least 2 groups if "
            f"groups are given; got {'1 sample' if len(kept) == 1 else '1 group'}."
        )
    if cv is None:
        splits = [(rows, rows)]
    elif isinstance(cv, Integral):
        part = deal(rng, unit, int(cv))
        splits = [(rows[part != k], rows[part == k]) for k in range(part.max() + 1)]
    else:
        position = np.full(len(y), -1)
        position[kept] = rows
        splits = [
            (_among(position[train]), _among(position[test]))
            for train, test in check_cv(cv).split(X, y, groups)
        ]

    fold = np.full(len(rows), -1)
    for k, (train, test) in reversed(list(enumerate(splits))):
        if cv is not None and np.isin(unit[test], unit[train]).any():
            raise ValueError(
                f"cv must keep each {'row' if groups is None else 'group'} on one side of a split; "
                f"split {k} of {type(cv).__name__} does not."
            )
        if train.size:
            fold[test] = k
    held = sample(rng, np.flatnonzero(fold >= 0), max(RISK_ROWS, len(rows) // 5))
    if not held.size:
        raise_invalid("cv", "a splitter that gives a split with training and test rows", cv)

    shuffled = isinstance(cv, Integral | ShuffleSplit | None) or getattr(cv, "shuffle", False)
    if groups is None and not shuffled:
        # A run of consecutive rows in one fold is a stretch of time, or a group that cv knows of.
        block = rows * N_BLOCKS // len(rows)
        unit = np.append(0, np.cumsum((np.diff(fold) != 0) | (np.diff(block) != 0)))
    splits = [(train, held[fold[held] == k]) for k, (train, _) in enumerate(splits)]
    return Folds([(train, test) for train, test in splits if test.size], unit)


def _among(positions: Indices) -> Indices:
    return positions[positions >= 0]
