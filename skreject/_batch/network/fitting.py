"""The stages of a fit, in order. Importing this module loads TensorFlow."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skreject._batch.base import HeldOut
from skreject._batch.domain import survey
from skreject._batch.network import engine
from skreject._batch.network.copies import Copies
from skreject._batch.network.ensemble import Ensemble
from skreject._batch.network.held_out import Kept, learn_from_held_out
from skreject._batch.network.pilot import race
from skreject._batch.network.plan import Task, count_members, make_plan
from skreject._batch.network.predictor import Predictor
from skreject._batch.network.scaling import BITS, Inputs, Scale
from skreject._batch.network.training import train
from skreject._batch.points import snap
from skreject._batch.rows import Indices, Rows, chunks, deal, merge_rows, sample
from skreject._data import Floats

# The neighbour stage stores, and the variance and the threshold are set on, at most so many rows.
MAX_STORED_ROWS = 60_000
# With groups, a held-out row takes its neighbours from outside its own small part of a fold.
PARTS_PER_FOLD = 10


class Fitted(NamedTuple):
    """What a fit leaves."""

    predictor: Predictor
    held_out: HeldOut
    history: dict[str, Floats]


def fit_network(model: Any, X: Floats, y: Floats, weight: Floats, groups: Indices | None) -> Fitted:
    """Fit with the parameters of an `AbstainingRegressor`. `y` has two axes."""
    engine.check_process()
    # None draws a fresh seed, and leaves NumPy's global generator alone.
    seed = model.random_state
    rng = np.random.default_rng(None if seed is None else check_random_state(seed).randint(2**31))
    rows = merge_rows(X, y, weight, groups)
    inputs = Inputs.fit(X, rows.source, rows.weight, model.input_scaling)
    n_members, n_folds = count_members(model, len(rows.source))
    part = deal(rng, rows.unit, PARTS_PER_FOLD * n_folds)
    fold = part % n_folds
    task = make_task(model, X, y, rows, inputs, fold, n_members)

    variant, plan = race(model, make_plan(model, task), task, rows.unit, rng)
    trained = train(plan, task, [variant] * n_members, rng)
    ensemble = Ensemble.fit(plan.shape, trained.network, task, rng, paper=model.decision == "gate")

    predictor = Predictor(inputs, task.labels, ensemble, None, None, None, None, None, 1.0)
    stored = sample(rng, np.arange(len(fold)), MAX_STORED_ROWS)
    strangeness = np.zeros(len(stored))
    if model.refuse_outside and model.decision == "risk":
        predictor, strangeness = _add_domain(
            predictor, X, task, rows, fold, stored, variant.contrasts
        )
    if model.n_neighbors and groups is None and model.decision == "risk":
        predictor = predictor._replace(copies=Copies.fit(task.x, task.y.astype(float), rows))
    kept = Kept(
        x=task.x[stored].astype(float),
        y=task.y[stored].astype(float),
        labels=y[rows.source[stored]],
        weight=rows.weight[stored],
        fold=fold[stored],
        part=None if groups is None else part[stored],
        unseen=np.array([np.isin(stored, mine) for mine in task.validation]),
        repeated=rows.copies[stored] > 1,
        strangeness=strangeness,
    )
    predictor, held_out = learn_from_held_out(
        predictor, kept, model.n_neighbors, rng, gate=model.decision == "gate"
    )
    return Fitted(predictor, held_out, trained.history)


def make_task(
    model: Any, X: Floats, y: Floats, rows: Rows, inputs: Inputs, fold: Indices, n_members: int
) -> Task:
    """The rows in the network's units, and each member's share of them."""
    x = np.empty((len(rows.source), inputs.width), np.float32)
    for piece in chunks(len(x), 4096):
        x[piece] = inputs.transform(X[rows.source[piece]])
    labels = Scale.identity(y.shape[1])
    if model.scale_labels:
        labels = Scale.fit(y, rows.source, rows.weight)
        # A constant output has no spread of its own, and must not outweigh the others.
        spare = labels.spread.min()
        if np.isinf(spare):
            spare = 1e-6 * np.abs(labels.centre).max() or 1.0
        labels = labels._replace(spread=np.where(np.isinf(labels.spread), spare, labels.spread))
    # One wild label would otherwise set the gradient of every batch that it is in.
    tame = snap(labels.standardize(y[rows.source].clip(labels.low, labels.high)), BITS)
    held = [fold == m % (fold.max() + 1) for m in range(n_members)]
    return Task(
        x,
        tame.astype(np.float32),
        rows.weight,
        labels,
        n_columns=X.shape[1],
        n_contrasts=inputs.contrasts.shape[1],
        # A single row has to serve for both.
        train=[np.flatnonzero(mine if mine.all() else ~mine) for mine in held],
        validation=[np.flatnonzero(mine) for mine in held],
    )


def _add_domain(
    predictor: Predictor,
    X: Floats,
    task: Task,
    rows: Rows,
    fold: Indices,
    stored: Indices,
    contrasts: bool,
) -> tuple[Predictor, Floats]:
    """Add the training range, and say how strange each stored row is to the other folds."""
    domain, others = survey(X, rows.source, fold)
    predictor = predictor._replace(domain=domain)
    judges = [predictor._replace(domain=other) for other in others]
    if contrasts:
        values = task.x[:, predictor.inputs.contrast_slice]
        domain, others = survey(values, np.arange(len(fold)), fold)
        predictor = predictor._replace(contrast_domain=domain)
        judges = [j._replace(contrast_domain=d) for j, d in zip(judges, others, strict=True)]
    strangeness = np.zeros(len(stored))
    for k, judge in enumerate(judges):
        mine = fold[stored] == k
        with np.errstate(over="ignore"):
            strangeness[mine] = judge.strangeness(
                X[rows.source[stored[mine]]], task.x[stored[mine]]
            )
    return predictor, strangeness
