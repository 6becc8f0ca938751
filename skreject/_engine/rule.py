"""The rejector stage for a rule written in Python."""

from typing import Any

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import Arrays, Events, entry
from skreject._engine.ledger import SOUND, Rows, copy_values, mean_square


class Rule:
    """Calls a `Rejector`'s two methods, for the rows on which it has a say."""

    n_notes = 0
    gives_std = False

    def __init__(self, rejector: Any, n_features: int, n_outputs: int) -> None:
        self.rejector, self.n_features, self.n_outputs = rejector, n_features, n_outputs

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Score and update, in the order of the events."""
        size = len(events)
        X, said = np.empty((size, self.n_features)), np.empty((size, self.n_outputs))
        errors = np.empty(size)
        n = _gather(rows, events, X, said, errors)
        score, update = self.rejector.score, self.rejector.update
        scores = []
        for i, error in enumerate(errors[:n].tolist()):
            if error < 0:
                scores.append(float(score(X[i], said[i])))
            else:
                update(X[i], error)
        if scores:
            _scatter(rows, events, np.array(scores))


@entry
def _gather(table: Arrays, events: Events, X: Floats, said: Floats, errors: Floats) -> int:
    """Copy out what the rule gets. A decision has an error of -1."""
    rows = Rows(*table)
    n = 0
    for event in events:
        slot = max(event, ~event)
        if rows.info[slot].fault == SOUND:
            copy_values(rows.x[slot], X[n])
            copy_values(rows.prediction[slot], said[n])
            errors[n] = -1.0 if event >= 0 else np.sqrt(mean_square(rows.y[slot], said[n]))
            n += 1
    return n


@entry
def _scatter(table: Arrays, events: Events, scores: Floats) -> None:
    rows = Rows(*table)
    n = 0
    for event in events:
        if event >= 0 and rows.info[event].fault == SOUND:
            row = rows.info[event]
            # asinh keeps the sign and the order of scores of any size, and bounds them.
            row.risk, row.limit = -np.arcsinh(scores[n]), 0.0
            row.strangeness = 0.0
            n += 1
