"""Any sequence of calls gives what the slow reference gives, and what a plain live loop gives."""

import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor
from skreject.rejectors import BaselineRejector
from tests.online.reference import Reference

SIZES = st.sampled_from([1, 2, 7, 20, 140])


class Calls(RuleBasedStateMachine):
    """`simple` is held against the reference, and the default model against a twin of itself.

    The twin has no delay and is never pickled. It gets single rows, and each label when the
    reference learns it.
    """

    @initialize(k=st.integers(1, 4), size=st.integers(4, 30), delay=st.sampled_from([0, 1, 6, 130]))
    def start(self, k, size, delay):
        self.rng = np.random.default_rng([k, size, delay])
        self.reference = Reference(k, size, 1.1, 3, delay)
        self.models = [
            OnlineRejectingRegressor(
                WindowedKNeighborsRegressor(k, size, scale=False),
                BaselineRejector(gamma=1.1, window_size=3),
                delay=delay,
            ),
            OnlineRejectingRegressor(max_abstention=0.3, delay=delay),
        ]
        self.twin = OnlineRejectingRegressor(max_abstention=0.3)
        self.advance(1, labelled=False)

    def open_rows(self):
        return sorted(self.reference.waiting.keys() - self.reference.queued.keys())

    @rule(n=SIZES, labelled=st.booleans())
    def advance(self, n, labelled):
        X, y = self.rng.uniform(size=(n, 2)), self.rng.uniform(size=n)
        simple, default = (
            model.partial_fit_predict(X, y) if labelled else model.decide(X)
            for model in self.models
        )
        for i in range(n):
            due = self.reference.n_rows - self.reference.delay
            labels = self.reference.queued | ({self.reference.n_rows: y[i]} if labelled else {})
            prediction, abstain, row_id = self.reference.decide(X[i], y[i] if labelled else None)
            assert simple.prediction[i] == pytest.approx(prediction)
            assert (simple.abstain[i], simple.row_id[i]) == (abstain, row_id)
            assert [part[i] for part in default] == [p[0] for p in self.twin.decide(X[i : i + 1])]
            if due in labels:
                self.twin.learn(due, labels[due])

    @precondition(lambda self: self.open_rows())
    @rule(n=SIZES)
    def learn(self, n):
        ids = self.rng.permutation(self.open_rows())[:n]
        y = self.rng.uniform(size=len(ids))
        for model in self.models:
            model.learn(ids, y)
        for row_id, label in zip(ids, y, strict=True):
            self.reference.learn(row_id, label)
            self.twin.learn(row_id, label)

    @rule()
    def predict(self):
        X = self.rng.uniform(size=(3, 2))
        prediction, abstain = zip(*map(self.reference.judge, X), strict=True)
        assert self.models[0].predict(X) == pytest.approx(prediction)
        assert self.models[0].predict_abstain(X).tolist() == list(abstain)
        assert self.models[1].predict_std(X).min() > 0

    @rule()
    def store(self):
        self.models = pickle.loads(pickle.dumps(self.models))

    @rule(kind=st.integers(0, 4))
    def fail(self, kind):
        good = self.open_rows()[:1]
        for model in self.models:
            call, *arguments = [
                (model.learn, [*good, self.reference.n_rows], np.zeros(len(good) + 1)),
                (model.learn, 2 * (good or [0]), [0, 0]),
                (model.learn, good or [0], [np.nan]),
                (model.decide, np.zeros((2, 3))),
                (model.partial_fit, np.zeros((2, 2)), np.zeros((3, 2))),
            ][kind]
            before = pickle.dumps(model)
            with pytest.raises(ValueError, match=r"row_id|finite|features|rows|output"):
                call(*arguments)
            assert pickle.dumps(model) == before


TestCalls = Calls.TestCase
TestCalls.settings = settings(
    derandomize=True, max_examples=30, stateful_step_count=25, deadline=None, database=None
)
