"""Trees as plain arrays, so that a fitted model needs no release of the library that grew them.

Rows are scored as in Lucchese and others, "QuickScorer: A Fast Algorithm to Rank Documents with
Additive Ensembles of Regression Trees" (doi:10.1145/2766462.2767733). Each node that sends a row
to the right rules out the leaves on its left, and the row's leaf is the first that remains.
"""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from skreject._batch import kernels
from skreject._batch.columns.scaling import Singles
from skreject._batch.tools.arrays import Indices, chunks, snap
from skreject._data import Floats
from skreject._storage import stage

Bits = NDArray[np.uint32]

MAX_LEAVES = 32
# What a node tests: a number that goes left or right where it is missing, or a category.
MISSING_LEFT, MISSING_RIGHT, IN_SET = range(3)
# Times this de Bruijn number, each power of 2 has its own top five bits: its leaf's slot.
DE_BRUIJN = np.uint32(0x077CB531)
# Leaf values lie on a binary grid, so that their sum is the same in any order.
VALUE_BITS = 36


@stage("batch.forest")
class FlatForest:
    """The nodes of many trees, end to end. Each tree adds to one of several sums."""

    feature: Annotated[Indices, "nodes"]
    test: Annotated[NDArray[np.uint8], "nodes"]
    threshold: Annotated[Singles, "nodes"]  # a number up to this goes left
    members: Annotated[Bits, "nodes"]  # the categories that go left
    remaining: Annotated[Bits, "nodes"]  # the leaves that remain for a row that goes right
    starts: Annotated[Indices, "trees"]  # each tree's first node
    values: Annotated[Floats, "trees 32"]
    target: Annotated[Indices, "trees"]  # sorted
    base: Annotated[Floats, "sums"]

    @classmethod
    def join(cls, forests: list["FlatForest"]) -> Self:
        """One forest that gives the sums of several, side by side."""
        parts = {name: [vars(forest)[name] for forest in forests] for name in cls.__annotations__}
        for name, sized in [("starts", "feature"), ("target", "base")]:
            shifts = np.cumsum([0, *map(len, parts[sized][:-1])])
            parts[name] = [part + shift for part, shift in zip(parts[name], shifts, strict=True)]
        return cls(**{name: np.concatenate(arrays) for name, arrays in parts.items()})

    def averaged(self) -> Self:
        """The same trees, with one sum that is the mean of the present ones."""
        values = snap(self.values / len(self.base), VALUE_BITS)
        base = snap(self.base.mean(keepdims=True), VALUE_BITS)
        return replace(self, values=values, target=0 * self.target, base=base)

    def check(self) -> None:
        """Require every index to be in range, since the compiled kernel does not."""
        edges = np.append(self.starts, len(self.feature))
        if edges[0] != 0 or (np.diff(edges) <= 0).any() or (self.feature < 0).any():
            raise ValueError("starts or feature is out of range")
        if (np.diff([0, *self.target, len(self.base) - 1]) < 0).any():
            raise ValueError("target is out of range")

    def predict(self, x: Singles) -> Floats:
        """The sums for each row, as (rows, sums)."""
        sums = np.tile(self.base, (len(x), 1))
        if not len(self.starts):
            return sums
        if self._width > x.shape[1]:
            raise ValueError(f"These trees read more than the {x.shape[1]} columns given.")
        if kernels.loaded:
            nodes = self.feature, self.test, self.threshold, self.members, self.remaining
            trees = self.starts, self.values, self.target
            constants = np.uint32(IN_SET), np.uint32(MISSING_LEFT), DE_BRUIJN
            kernels.loaded.add_trees(np.ascontiguousarray(x), *nodes, *trees, constants, sums)
            return sums
        targets, first = self._runs
        for rows in chunks(len(x), 1 + 100_000 // len(self.feature)):
            sums[rows, targets] += np.add.reduceat(self._leaf_values(x[rows]), first, axis=1)
        return sums

    def _leaf_values(self, x: Singles) -> Floats:
        value = x.take(self.feature, axis=1)
        left = value <= self.threshold
        if np.isnan(x).any():
            left |= np.isnan(value) & (self.test == MISSING_LEFT)
        sets, members = self._sets
        if sets.size:
            left[:, sets] = members >> value.take(sets, axis=1).astype(np.uint32) & 1
        leaves = np.bitwise_and.reduceat(self.remaining | -left.astype(np.uint32), self.starts, 1)
        slot = (leaves & -leaves) * DE_BRUIJN >> 27
        return self.values.take(slot + np.arange(0, self.values.size, MAX_LEAVES))

    @cached_property
    def _width(self) -> int:
        return int(self.feature.max()) + 1

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        """The sums that have trees, and each one's first tree."""
        return np.unique(self.target, return_index=True)

    @cached_property
    def _sets(self) -> tuple[Indices, Bits]:
        nodes = np.flatnonzero(self.test == IN_SET)
        return nodes, self.members[nodes]
