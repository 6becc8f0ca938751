"""A short trial that picks the inputs, the weight decay and the length left on "auto"."""

from math import ceil
from typing import Any

import numpy as np

from skreject._batch.learners.network.plan import Plan, Task, Variant, size_for
from skreject._batch.learners.network.training import log_misfit, train
from skreject._data import Floats

# Each weight decay is a multiple of the default one. The first is for data too small for a trial.
VARIANTS = (
    Variant(periodic=False, whitened=False, weight_decay=1.0),
    Variant(periodic=False, whitened=True, weight_decay=0.1),
    Variant(periodic=True, whitened=False, weight_decay=1.0),
    Variant(periodic=True, whitened=True, weight_decay=0.1),
)
# Extra inputs learn sooner and overfit later, which a short trial cannot see. Each kind must win
# by this margin on the log of the error.
HANDICAP = 0.05
FEWEST_ROWS = 40
TRIAL_SHARE = 4
# The less noise, the longer the error keeps falling. The planned steps are for a typical error of
# this share of a constant's. They grow inversely to a smaller one, shrink with the square of a
# larger one, and stay within these factors.
REFERENCE_NOISE = 0.25
STEP_FACTORS = (0.2, 6.0)


def select_variant(
    model: Any, plan: Plan, task: Task, rng: np.random.Generator
) -> tuple[Variant, Plan]:
    """The variant with the lowest validation error after a short training, and its plan."""
    variants = list(
        dict.fromkeys(
            Variant(
                plan.shape.n_frequencies > 0 and (entry.periodic or model.n_frequencies != "auto"),
                entry.whitened and task.whitened.stop > task.whitened.start,
                _decay(entry, task) if model.weight_decay == "auto" else model.weight_decay,
            )
            for entry in VARIANTS
        )
    )
    if len(variants) == 1 or len(task.x) < FEWEST_ROWS:
        return variants[0], plan

    misfit = _run_trial(plan, task, variants, rng)
    if model.steps_per_epoch == "auto":
        constant = log_misfit(np.sum((task.y - task.y.mean(axis=0)) ** 2, axis=1))
        ratio = REFERENCE_NOISE / (np.exp(misfit.min() - constant) * _room(task))
        factor = np.clip(min(ratio, ratio**2), *STEP_FACTORS)
        plan = plan._replace(steps_per_epoch=ceil(factor * plan.steps_per_epoch))
    misfit += [HANDICAP * (entry.periodic + entry.whitened) for entry in variants]
    return variants[misfit.argmin()], plan


def _run_trial(plan: Plan, task: Task, variants: list[Variant], rng: np.random.Generator) -> Floats:
    """Each variant's misfit after a share of the plan, with one member or more for each."""
    n_members = len(task.train)
    n_rounds = max(n_members // len(variants), 1)
    epochs = max(plan.epochs // TRIAL_SHARE, 1)
    short = plan._replace(epochs=epochs, early_stopping=False, name="trial")
    misfits: list[float] = []
    for first in range(0, n_rounds * len(variants), n_members):
        member, entry = np.divmod(np.arange(first, first + n_members), len(variants))
        heat = task._replace(
            train=[task.train[m % n_members] for m in member],
            validation=[task.validation[m % n_members] for m in member],
            usable=task.usable[member % n_members],
        )
        misfits.extend(train(short, heat, [variants[e] for e in entry], rng).misfit)
    return np.reshape(misfits[: n_rounds * len(variants)], (n_rounds, -1)).mean(axis=0)


def _decay(entry: Variant, task: Task) -> float:
    return entry.weight_decay * _room(task) ** 2 * size_for(len(task.x)).weight_decay


def _room(task: Task) -> float:
    """Few columns leave little room to overfit, and sharp edges take more steps and less decay."""
    return min(max(task.n_columns, 2) / 8, 1)
