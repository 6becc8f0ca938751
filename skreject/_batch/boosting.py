"""Gradient boosting with LightGBM, which only `fit` imports."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.forest import (
    DE_BRUIJN,
    IN_SET,
    MAX_LEAVES,
    MISSING_LEFT,
    MISSING_RIGHT,
    VALUE_BITS,
    FlatForest,
)
from skreject._batch.rows import Indices, snap
from skreject._batch.scaling import Singles
from skreject._data import Floats

# One thread per model gives the same trees on any machine, and is safe after a fork.
COMMON = {"num_threads": 1, "force_col_wise": True, "verbose": -1, "feature_pre_filter": False}
# The held-out loss is read every so many rounds, and may fail to improve so many times.
ROUNDS_PER_CHECK = 10
PATIENCE = 2


class Boosted(NamedTuple):
    """Some trees, and what each column has gained them."""

    forest: FlatForest  # one sum per split
    gain: Floats  # (columns,): the fall in the summed training loss


class Booster:
    """Binned columns, on which any number of targets can be fitted."""

    def __init__(
        self, x: Singles, categorical: list[int], weight: Floats, seed: int, **settings: Any
    ) -> None:
        import lightgbm

        self.n_columns, self.weight = x.shape[1], weight
        self.settings = COMMON | {"seed": seed} | settings
        # LightGBM needs a column, even if there is nothing to learn from.
        x = x if x.size else np.zeros((len(x), 1), np.float32)
        self.data = lightgbm.Dataset(
            x, np.zeros(len(x)), categorical_feature=categorical, params=self.settings
        ).construct()

    def fit(
        self,
        target: Floats,
        splits: Sequence[tuple[Indices, Indices | None]],
        most_rounds: int,
        *,
        usable: Any = None,
        report: Callable[[str], None] = lambda _: None,
        **settings: Any,
    ) -> Boosted:
        """One model per split, from a score of 0, on the columns `usable` by the split.

        All stop at the one round that is best for their test rows together. Each stopping at its
        own best would make those rows' errors too small.
        """
        import lightgbm

        models = []
        for k, (train, test) in enumerate(splits):
            allowed = {} if usable is None else {"feature_contri": usable[k].astype(float).tolist()}
            model = lightgbm.Booster(
                self.settings | settings | allowed, self._subset(train, target)
            )
            if test is not None:
                model.add_valid(self._subset(test, target), "test")
            models.append(model)

        def held_out_loss() -> float:
            return sum(entry[2] for model in models for entry in model.eval_valid())

        tested = splits[0][1] is not None
        best_loss, best = held_out_loss(), 0
        for done in range(ROUNDS_PER_CHECK, most_rounds + 1, ROUNDS_PER_CHECK):
            for model in models:
                report(f"round {done}")
                for _ in range(ROUNDS_PER_CHECK):
                    model.update()
            loss = held_out_loss()
            # A gain of under a thousandth is not worth its trees at prediction.
            if not tested or loss < best_loss - 1e-3 * abs(best_loss):
                best_loss, best = loss, done
            elif done - best >= PATIENCE * ROUNDS_PER_CHECK:
                break
        texts = [model.model_to_string(best) if best else "" for model in models]
        gain = np.sum([model.feature_importance("gain", best) for model in models], 0) * (best > 0)
        return Boosted(
            FlatForest.join([read_trees(text) for text in texts]), gain[: self.n_columns]
        )

    def _subset(self, rows: Indices, target: Floats) -> Any:
        subset = self.data.subset(rows.tolist()).construct()
        subset.set_label(target[rows]).set_weight(self.weight[rows] + 1e-9)
        return subset.set_init_score(np.zeros(len(rows)))


def read_trees(text: str) -> FlatForest:
    """The trees of a model in LightGBM's text format, as one sum."""

    def read(key: str, dtype: Any = np.intp) -> Any:
        return np.array(" ".join(re.findall(rf"\n{key}=(.*)", text)).split(), dtype)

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
