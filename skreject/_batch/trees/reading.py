"""Copies LightGBM's trees into a `FlatForest`.

It reads the model's text, which has a line "key=values" for each array of each tree. The nested
dicts of `dump_model` take five times as long to get, which would add a third to a fit of the trees.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from skreject._batch.tools.arrays import Indices, snap
from skreject._batch.trees.forest import (
    DE_BRUIJN,
    IN_SET,
    MAX_LEAVES,
    MISSING_LEFT,
    MISSING_RIGHT,
    VALUE_BITS,
    FlatForest,
)


def read_trees(text: str) -> FlatForest:
    """The trees of a model in LightGBM's text format, as one sum."""
    lines = defaultdict(list)
    for line in text.splitlines():
        key, _, listed = line.partition("=")
        lines[key].append(listed)

    def read(key: str, dtype: Any = np.intp) -> Any:
        return np.array(" ".join(lines[key]).split(), dtype)

    n_leaves = read("num_leaves")
    is_leaf = np.arange(MAX_LEAVES) < n_leaves[:, None]
    is_node = is_leaf[:, 1:]
    first_leaf, n_left, place = _order_leaves(read("left_child"), read("right_child"), is_node)
    values = np.zeros(is_leaf.shape)
    slot = (np.uint32(1) << place[is_leaf].astype(np.uint32)) * DE_BRUIJN >> 27
    values[np.nonzero(is_leaf)[0], slot] = snap(read("leaf_value", float), VALUE_BITS)

    decision, threshold = read("decision_type"), read("threshold", float)
    # Where training met no missing value, LightGBM reads one as 0.
    missing_left = np.where(decision >> 2 == 2, decision & 2 > 0, threshold >= 0)
    test = np.where(decision & 1, IN_SET, np.where(missing_left, MISSING_LEFT, MISSING_RIGHT))
    members = np.zeros(len(test), np.uint32)
    members[test == IN_SET] = read("cat_threshold", np.uint32)
    rounded = threshold.clip(-1e38, 1e38).astype(np.float32)
    grown = n_leaves > 1
    return FlatForest(
        feature=read("split_feature"),
        test=test.astype(np.uint8),
        threshold=np.where(rounded > threshold, np.nextafter(rounded, -np.inf), rounded),
        members=members,
        remaining=~(((1 << n_left) - 1) << first_leaf).astype(np.uint32),
        starts=(np.cumsum(n_leaves - 1) - (n_leaves - 1))[grown],
        values=values[grown],
        target=np.zeros(grown.sum(), np.intp),
        base=values[~grown].sum(keepdims=True).ravel(),
    )


def _order_leaves(left: Indices, right: Indices, is_node: Any) -> tuple[Indices, Indices, Indices]:
    """Number the leaves from left to right.

    Give each node's first leaf and the number of leaves on its left, and each leaf's number.
    A child is a later node, or leaf k as −1 − k, so negative indices reach the leaves' half.
    """
    children = np.zeros((2, *is_node.shape), np.intp)
    children[:, is_node] = left, right
    size = np.ones((len(is_node), 2 * MAX_LEAVES), np.intp)
    first = np.zeros_like(size)
    steps = [(node, np.flatnonzero(has)) for node, has in enumerate(is_node.T) if has.any()]
    for node, trees in reversed(steps):
        size[trees, node] = size[trees, children[:, trees, node]].sum(axis=0)
    n_left = np.take_along_axis(size, children[0], axis=1)
    for node, trees in steps:
        first[trees, children[0, trees, node]] = first[trees, node]
        first[trees, children[1, trees, node]] = first[trees, node] + n_left[trees, node]
    return first[:, : MAX_LEAVES - 1][is_node], n_left[is_node], first[:, : -1 - MAX_LEAVES : -1]
