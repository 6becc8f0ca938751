"""The kernels. Importing this module compiles them, or loads them from numba's cache.

That cache notices edits to this file alone, so the file imports nothing of skreject.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Each tree node tests this many rows in one loop, which becomes vector instructions.
BLOCK = 256


def _compiled(signature: str, *fastmath: str) -> Callable[[Any], Any]:
    """`fastmath` names what the compiler may do: fuse a product with a sum, and reorder sums."""
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}

    def compile_now(function: Any) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:
            # No folder is writable, so each process compiles for itself.
            return numba.njit(signature, **options)(function)

    return compile_now


@_compiled(
    "void(f4[:, ::1], intp[::1], u1[::1], f4[::1], u4[::1], u4[::1], intp[::1], f8[:, ::1],"
    " intp[::1], UniTuple(u4, 3), f8[:, ::1])"
)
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
    constants: Any,
    sums: Any,
) -> None:
    """Add each tree's leaf value to its column of `sums`, as `FlatForest.predict` does."""
    in_set, missing_left, de_bruijn = constants
    everything = np.uint32(0xFFFFFFFF)
    block = np.empty((x.shape[1], BLOCK), np.float32)
    total = np.zeros((sums.shape[1], BLOCK))
    leaves = np.empty(BLOCK, np.uint32)
    for first in range(0, len(x), BLOCK):
        size = min(BLOCK, len(x) - first)
        for r in range(size):
            for j in range(x.shape[1]):
                block[j, r] = x[first + r, j]
        for tree in range(len(starts)):
            for r in range(size):
                leaves[r] = everything
            end = starts[tree + 1] if tree + 1 < len(starts) else len(test)
            for node in range(starts[tree], end):
                at, limit, kept = np.uintp(feature[node]), threshold[node], remaining[node]
                if test[node] == in_set:
                    bits = members[node]
                    for r in range(size):
                        left = np.uint32(bits >> np.uint32(np.int32(block[at, r]) & 31)) & 1
                        leaves[r] &= everything if left else kept
                elif test[node] == missing_left:
                    for r in range(size):
                        leaves[r] &= kept if block[at, r] > limit else everything
                else:
                    for r in range(size):
                        leaves[r] &= everything if block[at, r] <= limit else kept
            k = np.uintp(target[tree])
            for r in range(size):
                slot = np.uint32(np.uint32(leaves[r] & -leaves[r]) * de_bruijn) >> np.uint32(27)
                total[k, r] += values[tree, np.uintp(slot)]
        for column in range(sums.shape[1]):
            for r in range(size):
                sums[first + r, column] += total[column, r]
                total[column, r] = 0.0


@_compiled("void(f8[:, :, ::1], f8[:, :, ::1])", "contract")
def silu(z: Any, bias: Any) -> None:
    """Replace `z` by v / (1 + exp(−v)), where v is `z` plus its member's `bias`.

    A call of exp cannot be vectorised. Here exp(v / 8) is the Padé approximant p(v) / p(−v) of
    degree 6, whose error in the result is under 1e-13.
    """
    for m in range(z.shape[0]):
        for r in range(z.shape[1]):
            for j in range(z.shape[2]):
                v = z[m, r, j] + bias[m, 0, j]
                t = min(max(v, -48.0), 48.0) * 0.125
                s = t * t
                even = 1 + s * (5 / 44 + s * (1 / 792 + s * (1 / 665280)))
                odd = t * (1 / 2 + s * (1 / 66 + s * (1 / 15840)))
                up, down = (even + odd) ** 8, (even - odd) ** 8
                sigmoid = up / (up + down)
                z[m, r, j] = v * (sigmoid if v > -48.0 else 0.0)


@_compiled(
    "void(f8[:, ::1], f8[:, ::1], intp[:, ::1], f8, f8, f8[:, ::1], f8[::1], f8[::1])",
    "contract",
    "reassoc",
)
def krige(
    stored: Any,
    points: Any,
    near: Any,
    length: float,
    noise: float,
    weights: Any,
    unexplained: Any,
    nearest: Any,
) -> None:
    """Fill in the last three arguments, as `neighbors.krige` gives them.

    With the neighbours' covariance L·Lᵀ and their covariance c with the point, the weights solve
    L·Lᵀ·w = c. The point is the last row of one Cholesky factor, and that row is L⁻¹·c.
    """
    k, d = near.shape[1], stored.shape[1]
    around, factor = np.empty((k + 1, d)), np.empty((k + 1, k))
    for r in range(len(points)):
        nearest[r], unexplained[r] = np.inf, 1.0
        for i in range(k + 1):
            for c in range(d):
                around[i, c] = stored[np.uintp(near[r, i]), c] if i < k else points[r, c]
            diagonal = 1 + noise
            for j in range(i):
                square = 0.0
                for c in range(d):
                    square += (around[i, c] - around[j, c]) ** 2
                distance = np.sqrt(square)
                value = np.exp(-distance / length)
                for c in range(j):
                    value -= factor[i, c] * factor[j, c]
                factor[i, j] = value = value * factor[j, j]
                diagonal -= value * value
                if i == k:
                    nearest[r] = min(nearest[r], distance)
                    unexplained[r] -= value * value
            if i < k:
                # The diagonal is kept inverted.
                factor[i, i] = 1 / np.sqrt(diagonal)
        total = 0.0
        for i in range(k - 1, -1, -1):
            value = factor[k, i]
            for j in range(i + 1, k):
                value -= factor[j, i] * weights[r, j]
            weights[r, i] = value * factor[i, i]
            total += weights[r, i]
        for i in range(k):
            weights[r, i] += (1 - total) / k
