"""The one path behind every stream call."""

from typing import Any

import numpy as np

from skreject._data import Floats
from skreject._engine.gate import Gate, Targets
from skreject._engine.jit import Arrays, Events
from skreject._engine.ledger import BLOCK, Ledger, Rows
from skreject._engine.screen import Screen

_NO_ROWS = (np.empty((0, 1)), np.empty(0))


class Stream:
    """A ledger and the four stages. It trusts its caller to have checked every shape."""

    def __init__(self, model: Any, rule: Any, n_features: int, n_outputs: int, delay: int) -> None:
        self.n_outputs = n_outputs
        self.ledger = Ledger((n_features, n_outputs, model.n_memo, rule.n_notes), delay)
        self.screen, self.model, self.rule = Screen(n_features, n_outputs), model, rule
        self.gate = Gate()

    def advance(self, X: Floats, y: Floats | None, targets: Any) -> tuple[Floats, Floats]:
        """Decide on the next rows, and queue any labels. Return predictions and scores."""
        prediction, score = np.empty((len(X), self.n_outputs)), np.empty(len(X))
        if len(X) <= BLOCK:
            self._play(self.ledger.admit(X, y), targets, prediction, score)
            return prediction, score
        for start in range(0, len(X), BLOCK):
            block = slice(start, start + BLOCK)
            events = self.ledger.admit(X[block], None if y is None else y[block])
            self._play(events, targets, prediction[block], score[block])
        return prediction, score

    def learn(self, row_id: Events, y: Floats, targets: Any) -> None:
        """Take labels for waiting rows."""
        self._play(self.ledger.receive(row_id, y), targets, *_NO_ROWS)

    def assess(self, X: Floats, targets: Any) -> tuple[Floats, Floats | None, Floats]:
        """The prediction, deviation and score of each row as if it came next."""
        prediction, std = np.empty((2, len(X), self.n_outputs))
        score = np.empty(len(X))
        for start in range(0, len(X), BLOCK):
            block = slice(start, start + BLOCK)
            rows, events = self.ledger.scratch(X[block])
            self._pass(rows, events, False, targets)
            said = Rows(*rows)
            prediction[block], std[block] = said.prediction, said.std
            score[block] = said.info["margin"]
        return prediction, np.where(std > 0, std, 1.0) if self.rule.gives_std else None, score

    def targets_met(self, targets: Any) -> bool:
        """Whether the recent past meets the targets."""
        return self.gate.targets_met(Targets(*targets))

    def _play(self, events: Events, targets: Any, prediction: Floats, score: Floats) -> None:
        # The user's model or rule may raise. Of our stages, only the screen has run by then.
        ranges = self.screen.columns.tobytes()
        try:
            self._pass(self.ledger.rows, events, True, targets)
        except BaseException:
            self.screen.columns[:] = np.frombuffer(ranges, self.screen.columns.dtype)
            raise
        self.ledger.commit(events, prediction, score)

    def _pass(self, rows: Arrays, events: Events, live: bool, targets: Any) -> None:
        self.screen.run(rows, events, live)
        self.model.run(rows, events, live)
        self.rule.run(rows, events, live)
        self.gate.run(rows, events, live, targets)
