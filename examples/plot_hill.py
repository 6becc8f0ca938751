"""Draw the README's picture: what the network refuses, and what that does to the error."""

from pathlib import Path

import matplotlib.pyplot as plt

from skreject import AbstainingRegressor
from skreject.datasets import make_hill
from skreject.metrics import RMSERejectDisplay

model = AbstainingRegressor(max_abstention=0.3, random_state=0)
model.fit(*make_hill(3375, random_state=0))
X, y = make_hill(1500, random_state=1)
refused = model.predict_abstain(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.scatter(X[refused, 0], y[refused], s=8, color="0.75", label="refused")
left.scatter(X[~refused, 0], y[~refused], s=8, label="answered")
left.scatter(X[~refused, 0], model.predict(X[~refused]), s=2, color="black", label="prediction")
left.set(xlabel="First feature", ylabel="Label")
left.legend(markerscale=2)
RMSERejectDisplay.from_estimator(model, X, y, ax=right)
figure.savefig(Path(__file__).parents[1] / "docs" / "hill.png", dpi=90)
