"""Fit both estimators on generated data, and print the error with and without abstention."""

import numpy as np

from skreject import AbstainingRegressor, OnlineRejectingRegressor
from skreject.datasets import make_chaotic_stream, make_hill


def report(name, y, prediction, abstain):
    loss = ((y - prediction) ** 2).reshape(len(y), -1).mean(axis=1)
    print(
        f"{name}: RMSE {np.sqrt(loss.mean()):.3g} on all rows, "
        f"{np.sqrt(loss[~abstain].mean()):.3g} on the {np.mean(~abstain):.0%} that it answers"
    )


# A curve on which over a quarter of the labels are noise. The network finds out where.
X, y = make_hill(4500, random_state=0)
network = AbstainingRegressor(max_abstention=0.3, random_state=0).fit(X[:3375], y[:3375])
report("Batch", y[3375:], network.predict(X[3375:]), network.predict_abstain(X[3375:]))

# A chaotic system that changes twice. Each row is judged before its label is seen.
X, y = make_chaotic_stream(random_state=0)
stream = OnlineRejectingRegressor(max_abstention=0.3).fit(X[:1000], y[:1000])
said = stream.partial_fit_predict(X[1000:], y[1000:])
report("Stream", y[1000:], said.prediction, said.abstain)
