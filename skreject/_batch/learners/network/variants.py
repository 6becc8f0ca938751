"""A short trial that picks the inputs, the weight decay and the length left on "auto"."""

from typing import Any

import numpy as np

from skreject._batch.learners.network.plan import Plan, Task, Variant, size_for
from skreject._batch.learners.network.training import train
from skreject._batch.rows import Indices

# Each weight decay is a multiple of the usual one. The first is for data too small for a trial.
VARIANTS = (
    Variant(periodic=False, whitened=False, weight_decay=1.0),
    Variant(periodic=False, whitened=False, weight_decay=6.0),
    Variant(periodic=False, whitened=True, weight_decay=0.1),
    Variant(periodic=True, whitened=False, weight_decay=1.0),
    Variant(periodic=True, whitened=True, weight_decay=0.1),
)
# Extra inputs learn sooner and overfit later, which a short trial cannot see. Each kind must win
# by this margin on the log of the error.
HANDICAP = 0.05
FEWEST_UNITS = 20
LOG=[]
TRIAL_SHARE = 4
# Labels predicted to within this share of their spread have so little noise that the error still
# falls with twice the steps.
LOW_NOISE = 0.08


def select_variant(
    model: Any, plan: Plan, task: Task, unit: Indices, rng: np.random.Generator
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
    if len(variants) == 1 or len(task.x) < 2 * FEWEST_UNITS:
        return variants[0], plan

    # The trial uses the very program that trains the members, so it compiles nothing more.
    n_members = len(task.train)
    n_rounds = max(n_members // len(variants), 1)
    short = plan._replace(
        epochs=max(plan.epochs // TRIAL_SHARE, 1), early_stopping=False, name="trial"
    )
    misfits: list[float] = []
    for first in range(0, n_rounds * len(variants), n_members):
        member, entry = np.divmod(np.arange(first, first + n_members), len(variants))
        heat = task._replace(
            train=[task.train[m % n_members] for m in member],
            validation=[task.validation[m % n_members] for m in member],
            usable=task.usable[member % n_members],
        )
        misfits.extend(train(short, heat, [variants[e] for e in entry], rng).misfit)
    misfit = np.reshape(misfits[: n_rounds * len(variants)], (n_rounds, -1)).mean(axis=0)
    LOG.append((round(float(np.exp(misfit.min())),3),int((misfit+[HANDICAP * (entry.periodic + entry.whitened) for entry in variants]).argmin())))
    quiet = misfit.min() < np.log(LOW_NOISE * np.sqrt(task.y.var(axis=0).sum()) + 1e-30)
    if quiet and model.steps_per_epoch == "auto":
        plan = plan._replace(steps_per_epoch=2 * plan.steps_per_epoch)
    misfit += [HANDICAP * (entry.periodic + entry.whitened) for entry in variants]
    return variants[misfit.argmin()], plan


def _decay(entry: Variant, task: Task) -> float:
    # Few features leave little room to overfit, and the usual decay would only blur sharp edges.
    room = 1.0 if entry.weight_decay > 1 else min(task.n_columns / 8, 1) ** 2
    return entry.weight_decay * room * size_for(len(task.x)).weight_decay
