"""Boosted trees, one model per fold."""

from functools import partial
from typing import Annotated

import numpy as np

from skreject._batch.columns.scaling import Rows, Scale, Singles
from skreject._batch.columns.target_encoding import TargetEncoder
from skreject._batch.learners.learner import Outputs, TrainingSet
from skreject._batch.tools.arrays import sample
from skreject._batch.tools.components import output_axes
from skreject._batch.trees.boosting import Booster
from skreject._batch.trees.forest import FlatForest
from skreject._data import Floats
from skreject._storage import stage

# Twice LightGBM's usual slow rate: the blend averages away what the larger steps add in noise.
SETTINGS = {
    "learning_rate": 0.1,
    "num_leaves": 32,
    "min_data_in_leaf": 5,
    "lambda_l2": 5.0,
    "min_data_per_group": 20,
    "cat_smooth": 20.0,
    "max_bin": 127,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
}
MOST_ROUNDS = 600
# Each split is the best among this share of the columns, but among no fewer than so many.
COLUMN_SHARE = 0.4
FEWEST_COLUMNS = 3
# Beyond this, more rows cost more memory than they gain trees of this size.
MOST_ROWS = 100_000


@stage("batch.trees")
class BoostedTrees:
    """A forest with a sum for each component of the labels and each fold."""

    forest: FlatForest
    axes: Annotated[Floats, "outputs components"]
    target_encoder: TargetEncoder
    label_scale: Scale

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """The trees give no signal but their disagreement with the other learners."""
        return self.run(rows, self.target_encoder.encode(rows))

    def run(self, rows: Rows, statistics: Floats) -> Outputs:
        """The same, for rows whose target statistics are known."""
        sums = self.forest.predict(_inputs(rows, statistics))
        components = sums.reshape(len(rows), self.axes.shape[1], -1).transpose(2, 0, 1)
        return Outputs(self.label_scale.restore(components @ self.axes.T), {})


def _inputs(rows: Rows, statistics: Floats) -> Singles:
    return np.concatenate([rows.compact, statistics], axis=1, dtype=np.float32)


def fit_trees(data: TrainingSet, rng: np.random.Generator) -> tuple[BoostedTrees, Outputs]:
    """Boost the squared error until the folds' test rows stop gaining."""
    used = sample(rng, np.arange(len(data.y)), MOST_ROWS)
    splits = [
        (np.flatnonzero(np.isin(used, train)), np.flatnonzero(np.isin(used, test)))
        for train, test in data.splits
    ]
    encoder, axes = data.target_encoding[0], output_axes(data.y[used])
    booster = Booster(
        data.gather(_inputs, used),
        data.scaler.categorical,
        data.weight[used],
        int(rng.integers(2**31)),
        feature_fraction_bynode=float(
            np.clip(FEWEST_COLUMNS / max(len(data.scaler.compact_source), 1), COLUMN_SHARE, 1)
        ),
        # A share of a single row would be no row.
        **SETTINGS | ({} if min(len(train) for train, _ in splits) > 1 else {"bagging_freq": 0}),
    )
    usable = encoder.usable(len(data.scaler.compact_source)) if encoder.columns.size else None
    report = partial(data.progress.report, "trees")
    forests = [
        booster.fit(target, splits, MOST_ROUNDS, usable=usable, report=report).forest
        for target in (data.y[used] @ axes).T
    ]
    trees = BoostedTrees(FlatForest.join(forests), axes, encoder, data.label_scale)
    return trees, data.judge(trees.run)
