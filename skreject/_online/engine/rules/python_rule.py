"""The stage that runs a rejector written in Python."""

from typing import Any

import numpy as np

from skreject._contract import NO_COLUMN, NOISE
from skreject._online.engine.compiled.compiler import Matrix, Vector, compiled
from skreject._online.engine.compiled.vectors import copy_values, mean_square
from skreject._online.engine.rows import VALID, PendingRows


def compile_rule() -> None:
    """Compile this stage's kernels, so that no live loop waits for them later."""
    compiled(_gather)
    compiled(_scatter)


def run_rule(rejector: Any, rows: PendingRows) -> None:
    """Call a `Rejector`'s two methods, in the order of the events, where it has a say."""
    size = rows.n_events
    X, said = np.empty((size, rows.x.shape[1])), np.empty((size, rows.y.shape[1]))
    errors = np.empty(size)
    n = compiled(_gather)(rows.handle, X, said, errors)
    score, update = rejector.score, rejector.update
    scores = []
    for i, error in enumerate(errors[:n].tolist()):
        if error < 0:
            scores.append(float(score(X[i], said[i])))
        else:
            update(X[i], error)
    if scores:
        compiled(_scatter)(rows.handle, np.array(scores))


def _gather(rows: PendingRows, X: Matrix, said: Matrix, errors: Vector) -> int:
    """Copy out what the rule gets. A decision has an error of -1."""
    n = 0
    for i in range(rows.work.n_events):
        event = rows.work_events[i]
        slot = max(event, ~event)
        if rows.info[slot].fault == VALID:
            copy_values(rows.x[slot], X[n])
            for j in range(said.shape[1]):
                said[n, j] = rows.answer[slot, j].prediction
            errors[n] = -1.0 if event >= 0 else np.sqrt(mean_square(rows.y[slot], said[n]))
            n += 1
    return n


def _scatter(rows: PendingRows, scores: Vector) -> None:
    n = 0
    for i in range(rows.work.n_events):
        event = rows.work_events[i]
        if event >= 0 and rows.info[event].fault == VALID:
            row = rows.info[event]
            # asinh keeps the sign and the order of scores of any size, and bounds them.
            row.risk, row.limit = -np.arcsinh(scores[n]), 0.0
            row.novelty, row.reason, row.column = 0.0, NOISE, NO_COLUMN
            n += 1
