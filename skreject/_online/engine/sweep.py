"""Runs a stream's predictor once, and a decider for each of many rules behind it."""

from typing import Any

import numpy as np

from skreject._data import Floats
from skreject._online.engine.decider.decider import Decider
from skreject._online.engine.pipeline import DECIDER, N_STAGES
from skreject._online.engine.rows import PendingRows
from skreject._online.engine.rules.python_rule import run_rule
from skreject._online.engine.stream import Stream
from skreject._targets import Targets

# What the guard adds to a row when its label comes, and a decider reads.
_AT_LABEL = ("label_outlier", "restart", "outdated")


class Follower:
    """A rule and a decider with a table of their own, which they fill from the stream's."""

    def __init__(self, stream: Stream, rule: Any, aims: tuple[Targets, float, float]) -> None:
        decider = Decider(stream.n_outputs, rule is not None, stream.sizes)
        decider.aim(Targets(), *aims)
        self.rule, self.pipeline = rule, stream.pool.with_decider(decider)
        self.rows = PendingRows(*stream.rows.arguments)

    def follow(self, source: PendingRows, X: Floats, y: Floats) -> Floats:
        """The scores of a block that the stream's predictor has just gone through."""
        rows = self.rows
        self.pipeline.run(rows, 0, 0, X, y)
        decided, labelled = rows.events[rows.events >= 0], ~rows.events[rows.events < 0]
        for name in ("info", "x", "answer"):
            getattr(rows, name)[decided] = getattr(source, name)[decided]
        for name in _AT_LABEL:
            rows.info[name][labelled] = source.info[name][labelled]
        if self.rule is not None:
            run_rule(self.rule, rows)
        self.pipeline.run(rows, DECIDER, N_STAGES)
        return rows.work_score[: len(X)].copy()


def sweep(stream: Stream, followers: list[Follower], X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The predictions of a new stream, and each follower's scores."""
    predictions, scores = [], []
    for rows, labels in stream.blocks(X, y):
        assert labels is not None
        # The stream's own decider is left out.
        stream.admit(rows, labels, DECIDER)
        table = stream.rows
        predictions.append(table.answer["prediction"][table.events[table.events >= 0]])
        scores.append([follower.follow(table, rows, labels) for follower in followers])
    return np.concatenate(predictions), np.concatenate(scores, axis=1)
