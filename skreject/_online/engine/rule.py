"""The stage that runs a rejector written in Python."""

from typing import Any

import numpy as np

from skreject._contract import NO_COLUMN, NOISE
from skreject._online.engine.compiler import Matrix, Vector, entry
from skreject._online.engine.pending import PREDICTION, SOUND, PendingRows
from skreject._online.engine.vectors import copy_values, mean_square


def run_rule(rejector: Any, rows: PendingRows) -> None:
    """Call a `Rejector`'s two methods, in the order of the events, where it has a say."""
    size = rows.work_count
    X, said = np.empty((size, rows.x.shape[1])), np.empty((size, rows.y.shape[1]))
    errors = np.empty(size)
    n = _gather(rows.address, X, said, errors)
    score, update = rejector.score, rejector.update
    scores = []
    for i, error in enumerate(errors[:n].tolist()):
        if error < 0:
            scores.append(float(score(X[i], said[i])))
        else:
            update(X[i], error)
    if scores:
        _scatter(rows.address, np.array(scores))


@entry
def _gather(rows: PendingRows, X: Matrix, said: Matrix, errors: Vector) -> int:
    """Copy out what the rule gets. A decision has an error of -1."""
    n = 0
    for i in range(rows.work_count):
        event = rows.work_events[i]
        slot = max(event, ~event)
        if rows.info[slot].fault == SOUND:
            copy_values(rows.x[slot], X[n])
            copy_values(rows.answer[slot, PREDICTION], said[n])
            errors[n] = -1.0 if event >= 0 else np.sqrt(mean_square(rows.y[slot], said[n]))
            n += 1
    return n


@entry
def _scatter(rows: PendingRows, scores: Vector) -> None:
    n = 0
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event >= 0 and rows.info[event].fault == SOUND:
            row = rows.info[event]
            # asinh keeps the sign and the order of scores of any size, and bounds them.
            row.risk, row.limit = -np.arcsinh(scores[n]), 0.0
            row.strangeness, row.reason, row.column = 0.0, NOISE, NO_COLUMN
            n += 1
