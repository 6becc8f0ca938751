"""The loop over epochs: compiled steps, then validation and Algorithm 1 in plain Python."""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.learners.network import program, solvers
from skreject._batch.learners.network.forward import (
    Weights,
    abstention_loss,
    heads,
    hidden,
    initialize,
)
from skreject._batch.learners.network.plan import Plan, Task, Variant
from skreject._batch.tools.arrays import Indices, chunks
from skreject._data import Floats

# After each epoch the members are checked on so many training rows in all, and as many others.
WATCHED_ROWS = 4000
# SOAP's new eigenbasis costs as much as ten steps, so it waits for at least this many.
REFRESH_STEPS = 30
# Members that have begun to overfit still average well, so only a clear gain goes back an epoch.
RESTORE_MARGIN = 0.03


class Trained(NamedTuple):
    """What training leaves."""

    weights: Weights
    history: dict[str, Floats]
    misfit: Floats  # per member: the typical validation error, to compare members by


class _Check(NamedTuple):
    """Per member, on some rows. The first three are in the units of `y`."""

    loss: Floats
    error: Floats
    normalized_error: Floats
    abstention: Floats
    misfit: Floats


def train(
    plan: Plan,
    task: Task,
    variants: list[Variant],
    rng: np.random.Generator,
    loss: program.Loss | None = None,
) -> Trained:
    """Train one member per variant, all at once, on the plan's loss unless another is given."""
    n_members, n_inputs = len(variants), task.x.shape[1]
    loss = loss or program.LOSSES[plan.loss]
    sizes = [n_inputs, *plan.hidden_layer_sizes, task.y.shape[1]]
    weights = initialize(rng, sizes, task.n_numbers, plan.shape.n_frequencies, n_members)
    masks = np.ones((*weights.layers[0].shape[:2], 1), np.float32)
    masks[:, :n_inputs, 0] = task.usable
    for mask, variant in zip(masks, variants, strict=True):
        mask[task.whitened] = variant.whitened
        mask[n_inputs:-1] = variant.periodic
    weights.layers[0][:] *= masks
    decay = np.array([variant.weight_decay for variant in variants], np.float32)[:, None, None]

    state = solvers.start(plan.solver, weights)
    alpha = np.full(n_members, plan.alpha_init, float)
    watched = [_watch(task, rows, rng) for rows in (task.train, task.validation)]
    draws = [_draw(rows, task.weight[rows], plan, rng) for rows in task.train]
    records: list[dict[str, float]] = []
    best: tuple[float, Weights, Floats] | None = None
    label_variance = float(np.mean(task.labels.spread**2))
    note = plan.name

    for epoch in range(plan.epochs):
        order = np.stack([next(draw) for draw in draws], axis=1)
        for block in _blocks(plan, task, order, epoch, alpha, decay, masks):
            task.progress.report("network", note)
            state = program.run_block(plan.shape, plan.solver, loss, state, block)
        due = epoch % ceil(REFRESH_STEPS / plan.steps_per_epoch) == 0
        if plan.solver == "soap" and due and epoch + 1 < plan.epochs:
            state = program.refresh_bases(state)
        weights = solvers.weights_of(state)
        if not all(np.isfinite(layer).all() for layer in weights.layers):
            raise ValueError(
                f"Training diverged in epoch {epoch + 1}. Lower learning_rate "
                f"(it was {plan.learning_rate:g}), or scale the features and labels."
            )

        seen, unseen = (_check(plan, task, weights, alpha, *rows) for rows in watched)
        records.append({"alpha": alpha.mean() * label_variance, **_record("train", seen)})
        records[-1].update(_record("validation", unseen))
        score = unseen.misfit.mean()
        if best is None or score < best[0]:
            best = (score, weights, unseen.misfit)
        error = unseen.normalized_error if plan.normalized else unseen.error
        factors = list(map(plan.rule.factor, unseen.abstention, error))
        # The bounds keep the loss finite in float32.
        alpha = np.clip(alpha * factors, 1e-12, 1e18)
        note = (
            f"{plan.name} {epoch + 1}/{plan.epochs}, α={records[-1]['alpha']:.3g}, "
            "abstained={validation_abstention:.1%}, RMSE={validation_error:.4g}"
        ).format(**records[-1])
    task.progress.report("network", note)

    assert best is not None
    if not (plan.early_stopping and best[0] < score - RESTORE_MARGIN):
        best = (score, weights, unseen.misfit)
    history = {key: np.array([record[key] for record in records]) for key in records[0]}
    return Trained(best[1], history, best[2])


def _draw(rows: Indices, weight: Floats, plan: Plan, rng: np.random.Generator) -> Iterator[Indices]:
    """Each epoch's batches. In one pass, a row comes up about as often as its weight says."""
    size = plan.steps_per_epoch * plan.batch_size
    edges = np.cumsum(weight) * (len(rows) / weight.sum())
    edges[-1] = np.inf
    queue = np.empty(0, np.intp)
    while True:
        n_passes = max(-((len(queue) - size) // len(rows)), 0)
        points = np.arange(len(rows)) + rng.uniform(0.01, 0.99, (n_passes, 1))
        passes = rng.permuted(rows[np.searchsorted(edges, points)], axis=1)
        batches, queue = np.split(np.concatenate([queue, passes.ravel()]), [size])
        yield batches.reshape(plan.steps_per_epoch, plan.batch_size)


def _blocks(
    plan: Plan, task: Task, order: Indices, epoch: int, alpha: Floats, decay: Any, masks: Any
) -> Iterator[program.Block]:
    """Cut an epoch into blocks of one shape, short enough for Ctrl-C to get in between."""
    _, n_members, batch_size = order.shape
    cost = n_members * batch_size * (task.x.shape[1] + sum(plan.hidden_layer_sizes))
    length = int(np.clip(2**22 // cost, 1, 8192))
    for part in chunks(len(order), length):
        n_steps = len(order[part])
        rows = np.zeros((length, n_members, batch_size), np.intp)
        rows[:n_steps] = order[part]
        before = epoch * plan.steps_per_epoch + part.start
        yield program.Block(
            x=task.x.take(rows, axis=0),
            y=task.y.take(rows, axis=0),
            rates=plan.rates(before + np.arange(length)).astype(np.float32),
            n_steps=np.int32(n_steps),
            steps_before=np.float32(before),
            alpha=alpha[:, None].astype(np.float32),
            weight_decay=decay,
            masks=masks,
        )


def _watch(task: Task, rows: list[Indices], rng: np.random.Generator) -> tuple[Any, Any, Floats]:
    """The inputs, labels and weights of equally many rows per member."""
    size = min(*map(len, rows), *map(len, task.validation), WATCHED_ROWS // len(rows) + 1)
    # Members that share their rows get the same sample, so that they can be compared.
    keys = rng.random(len(task.x))
    index = np.stack([part[np.argsort(keys[part])[:size]] for part in rows])
    weight = task.weight[index]
    return task.x[index], task.y[index], weight / weight.sum(axis=1, keepdims=True)


def _check(
    plan: Plan, task: Task, weights: Weights, alpha: Floats, x: Any, y: Any, weight: Floats
) -> _Check:
    prediction, logit = heads(plan.shape, weights, hidden(np, plan.shape, weights, x))
    squares = np.square(prediction - y, dtype=np.float64)
    total = squares.sum(axis=2)
    loss = abstention_loss(np, total, logit.astype(np.float64), alpha[:, None])
    answered = weight * (logit <= 0)
    share = answered.sum(axis=1)
    centre, spread = task.labels.centre, task.labels.spread
    # With no row answered the error counts as 0, as in the paper, so that α rises.
    summed = (answered * (squares @ spread**2)).sum(axis=1) / np.maximum(share, 1e-300)
    peak = np.where(logit <= 0, (y * spread + centre).max(axis=2), -np.inf).max(axis=1)
    return _Check(
        loss=(weight * loss).sum(axis=1) * np.mean(spread**2),
        error=summed / y.shape[2],
        normalized_error=summed / np.maximum(peak**2, 1e-300),
        abstention=(weight * (logit > 0)).sum(axis=1),
        misfit=log_misfit(total, weight),
    )


def log_misfit(squares: Floats, weight: Floats | None = None) -> Floats:
    """The log of a typical error, from the mean of its root, which few outliers can move."""
    return 2 * np.log(np.average(squares**0.25, axis=-1, weights=weight) + 1e-30)


def _record(name: str, check: _Check) -> dict[str, float]:
    answered = 1 - check.abstention
    error = np.sqrt(answered @ check.error / answered.sum()) if answered.max() > 1e-9 else np.nan
    return {
        f"{name}_loss": check.loss.mean(),
        f"{name}_error": error,
        f"{name}_abstention": check.abstention.mean(),
    }
