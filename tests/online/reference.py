"""A slow and obvious stream estimator: one row at a time, on lists and dicts."""

import numpy as np


class Reference:
    """Unscaled kNN under the baseline's own rule, with late labels."""

    def __init__(self, k, window_size, gamma, recent, delay):
        self.k, self.window_size, self.gamma, self.recent = k, window_size, gamma, recent
        self.delay = delay
        self.learned, self.errors = [], []
        self.waiting, self.queued = {}, {}
        self.n_rows = 0

    def judge(self, x):
        """The prediction, and whether it is refused."""
        if not self.learned:
            return 0.0, True
        newest_first = self.learned[::-1][: self.window_size]
        nearest = sorted(newest_first, key=lambda row: np.sum((row[0] - x) ** 2))[: self.k]
        prediction = np.mean([y for _, y in nearest])
        if len(self.errors) < 15:
            return prediction, True
        return prediction, np.mean(self.errors[-self.recent :]) > self.gamma * np.mean(self.errors)

    def decide(self, x, y=None):
        row_id, (prediction, abstain) = self.n_rows, self.judge(x)
        self.n_rows += 1
        self.waiting[row_id] = (x, prediction if self.learned else None)
        if y is not None:
            self.queued[row_id] = y
        if row_id - self.delay in self.queued:
            self.learn(row_id - self.delay, self.queued.pop(row_id - self.delay))
        return prediction, abstain, row_id

    def learn(self, row_id, y):
        x, prediction = self.waiting.pop(row_id)
        self.learned.append((x, y))
        if prediction is not None:
            self.errors.append(abs(y - prediction))
