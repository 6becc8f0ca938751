"""`FlatForest.predict` for many rows. Importing this module loads numba."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np

from skreject._batch.forest import DE_BRUIJN, IN_SET, MISSING_LEFT

# Each node tests this many rows in one loop, which the compiler turns into vector instructions.
BLOCK = 256


@numba.njit(nogil=True, error_model="numpy")
def add_trees(
    x: Any,
    feature: Any,
    test: Any,
    threshold: Any,
    members: Any,
    remaining: Any,
    starts: Any,
    values: Any,
    target: Any,
    sums: Any,
) -> None:
    """Add each tree's leaf value to its column of `sums`."""
    everything = np.uint32(0xFFFFFFFF)
    block = np.zeros((x.shape[1], BLOCK), np.float32)
    total = np.zeros((sums.shape[1], BLOCK))
    leaves = np.zeros(BLOCK, np.uint32)
    for first in range(0, len(x), BLOCK):
        size = min(BLOCK, len(x) - first)
        for r in range(size):
            for j in range(x.shape[1]):
                block[j, r] = x[first + r, j]
        for tree in range(len(starts)):
            for r in range(BLOCK):
                leaves[r] = everything
            for node in range(
                starts[tree], starts[tree + 1] if tree + 1 < len(starts) else len(test)
            ):
                at, limit, kept = np.uintp(feature[node]), threshold[node], remaining[node]
                if test[node] == IN_SET:
                    bits = members[node]
                    for r in range(BLOCK):
                        left = np.uint32(bits >> np.uint32(np.int32(block[at, r]) & 31)) & 1
                        leaves[r] &= everything if left else kept
                elif test[node] == MISSING_LEFT:
                    for r in range(BLOCK):
                        leaves[r] &= kept if block[at, r] > limit else everything
                else:
                    for r in range(BLOCK):
                        leaves[r] &= everything if block[at, r] <= limit else kept
            k = np.uintp(target[tree])
            for r in range(BLOCK):
                slot = np.uint32(np.uint32(leaves[r] & -leaves[r]) * DE_BRUIJN) >> np.uint32(27)
                total[k, r] += values[tree, np.uintp(slot)]
        for column in range(sums.shape[1]):
            for r in range(size):
                sums[first + r, column] += total[column, r]
            for r in range(BLOCK):
                total[column, r] = 0.0


# Where no folder is writable, each process compiles for itself.
with suppress(RuntimeError):
    add_trees.enable_caching()
