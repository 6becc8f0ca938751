"""The network as a learner: its inputs, the trial, training, and the variance stage.

Importing this module loads TensorFlow.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skreject._batch import kernels
from skreject._batch.columns.scaling import Rows, Scale
from skreject._batch.learners.learner import Outputs, TrainingSet
from skreject._batch.learners.network import program
from skreject._batch.learners.network.ensemble import NetworkEnsemble, fit_variance_stage
from skreject._batch.learners.network.inputs import Inputs
from skreject._batch.learners.network.plan import Task, count_members, make_plan
from skreject._batch.learners.network.training import train
from skreject._batch.learners.network.variants import select_variant
from skreject._batch.tools.arrays import snap
from skreject._data import Floats

# The inputs are padded to a multiple of this, so that similar tables share a compiled program.
PADDING = 8
WHITENING_ROWS = 2000


class NetworkFitter:
    """Fits with the parameters of an `AbstainingRegressor`, and keeps the latest history."""

    def __init__(self, model: Any) -> None:
        program.check_process()
        kernels.load()
        self.model = model
        self.history: dict[str, Floats] = {}

    def __call__(
        self, data: TrainingSet, rng: np.random.Generator
    ) -> tuple[NetworkEnsemble, Outputs]:
        """Train the members, at least one for each fold."""
        model, n_folds = self.model, len(data.splits)
        inputs, task = make_task(model, data)
        variant, plan = select_variant(model, make_plan(model, task), task, rng)
        if not variant.periodic:
            plan = plan._replace(shape=replace(plan.shape, n_frequencies=0))
        trained = train(plan, task, [variant] * len(task.train), rng)
        self.history = trained.history
        paper = model.decision == "gate"
        members = fit_variance_stage(plan.shape, trained.weights, task, rng, paper=paper)

        kept = task.usable.sum(axis=0) > 0
        if not variant.whitened:
            kept[task.whitened] = False
            inputs = replace(inputs, whitening=inputs.whitening[:, :0])
        holds = np.arange(len(task.train)) % n_folds == np.arange(n_folds)[:, None]
        ensemble = NetworkEnsemble(
            inputs,
            data.target_encoding[0],
            members.keep_inputs(kept, periodic=variant.periodic),
            task.labels,
            holds / holds.sum(axis=1, keepdims=True),
        )
        return ensemble, data.judge(ensemble.run)


def make_task(model: Any, data: TrainingSet) -> tuple[Inputs, Task]:
    """The rows in the network's units, and each member's share of them."""
    everything = np.arange(len(data.y))
    inputs = Inputs.fit(
        data.rows(everything[:: 1 + len(data.y) // WHITENING_ROWS]), model.input_scaling
    )
    n_dense, n_whitened = len(data.scaler.dense_source), inputs.whitening.shape[1]
    usable = data.target_encoding[0].usable(n_dense + n_whitened)
    padding = [
        (0, 0),
        (0, PADDING - 1 - (usable.shape[1] - 1) % PADDING or PADDING * (not usable.size)),
    ]

    def padded(rows: Rows, statistics: Floats) -> Floats:
        return np.pad(inputs.transform(rows, statistics), padding)

    y, labels = data.y, data.label_scale
    if not model.scale_labels:
        y = snap(data.labels * (data.weight > 0)[:, None])
        labels = Scale(np.zeros(y.shape[1]), np.ones(y.shape[1]))
    fold = np.arange(count_members(model, len(y), len(data.splits))) % len(data.splits)
    return inputs, Task(
        x=data.gather(padded, everything),
        y=y.astype(np.float32),
        weight=data.weight + 1e-12,
        labels=labels,
        n_numbers=len(data.scaler.numbers),
        n_columns=len(data.scaler.compact_source),
        whitened=slice(n_dense, n_dense + n_whitened),
        usable=np.pad(usable[fold], padding),
        train=[data.splits[k][0] for k in fold],
        validation=[data.splits[k][1] for k in fold],
        progress=data.progress,
    )
