"""A short race that picks the inputs, the weight decay and the length left on "auto"."""

from typing import Any

import numpy as np

from skreject._batch.network.plan import Plan, Task, Variant, size_for
from skreject._batch.network.training import train
from skreject._batch.rows import Indices, deal

# Each entry's weight decay is a multiple of the usual one. The first is for data too small to race.
ENTRIES = (
    Variant(waves=False, contrasts=False, weight_decay=1.0),
    Variant(waves=False, contrasts=False, weight_decay=6.0),
    Variant(waves=False, contrasts=True, weight_decay=0.1),
    Variant(waves=True, contrasts=False, weight_decay=1.0),
    Variant(waves=True, contrasts=True, weight_decay=0.1),
)
# Extra inputs learn sooner and overfit later, which a short race cannot see. These are the margins,
# on the log of the error, by which they must win.
WAVES_HANDICAP = 0.05
CONTRASTS_HANDICAP = 0.05
N_PARTS = 4
FEWEST_UNITS = 40
# Labels predicted to within this share of their spread have so little noise that the error still
# falls with twice the steps.
LOW_NOISE = 0.08


def race(
    model: Any, plan: Plan, task: Task, unit: Indices, rng: np.random.Generator
) -> tuple[Variant, Plan]:
    """The entry with the lowest validation error after a quarter of the training, and its plan."""
    entries = list(
        dict.fromkeys(
            Variant(
                plan.shape.n_frequencies > 0 and (entry.waves or model.n_frequencies != "auto"),
                entry.contrasts and task.n_contrasts > 0,
                _decay(entry, task) if model.weight_decay == "auto" else model.weight_decay,
            )
            for entry in ENTRIES
        )
    )
    if len(entries) == 1 or unit.max() < FEWEST_UNITS:
        return entries[0], plan

    # The race uses the very program that trains the members, so it compiles nothing more.
    n_members = len(task.train)
    n_rounds = min(max(n_members // len(entries), 1), N_PARTS)
    part = deal(rng, unit, N_PARTS)
    short = plan._replace(epochs=max(plan.epochs // 4, 1), early_stopping=False, verbose=False)
    misfits: list[float] = []
    for first in range(0, n_rounds * len(entries), n_members):
        lanes = [divmod(lane, len(entries)) for lane in range(first, first + n_members)]
        heat = task._replace(
            train=[np.flatnonzero(part != k % N_PARTS) for k, _ in lanes],
            validation=[np.flatnonzero(part == k % N_PARTS) for k, _ in lanes],
        )
        misfits.extend(train(short, heat, [entries[e] for _, e in lanes], rng).misfit)
    misfit = np.reshape(misfits[: n_rounds * len(entries)], (n_rounds, -1)).mean(axis=0)
    quiet = misfit.min() < np.log(LOW_NOISE * np.sqrt(task.y.var(axis=0).sum()) + 1e-30)
    if quiet and model.steps_per_epoch == "auto":
        plan = plan._replace(steps_per_epoch=2 * plan.steps_per_epoch)
    misfit += [WAVES_HANDICAP * e.waves + CONTRASTS_HANDICAP * e.contrasts for e in entries]
    return entries[misfit.argmin()], plan


def _decay(entry: Variant, task: Task) -> float:
    # Few features leave little room to overfit, and the usual decay would only blur sharp edges.
    room = 1.0 if entry.weight_decay > 1 else min(task.n_columns / 8, 1) ** 2
    return entry.weight_decay * room * size_for(len(task.x)).weight_decay
