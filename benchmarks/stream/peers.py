"""river's regressors with Page-Hinkley, and PyNomaly, as one would write them without skreject."""

import numpy as np
from river import drift, neighbors


def as_dicts(X):
    """Rows as river takes them."""
    return [dict(enumerate(row)) for row in X.tolist()]


def river_knn(window_size=1000):
    """river's exact kNN."""
    return neighbors.KNNRegressor(5, neighbors.LazySearch(window_size))


def bare_loop(model, rows, labels):
    """Predict and learn each row."""
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def page_hinkley_loop(model, rows, labels):
    """The paper's drift rule around a river model: the predictions, and where it abstains."""
    detector = drift.PageHinkley(min_instances=2, threshold=20.0, mode="up")
    said, errors, mean, paused = [], [], 0.0, False
    for x, y in zip(rows, labels, strict=True):
        prediction = model.predict_one(x)
        said.append((prediction, paused))
        model.learn_one(x, y)
        errors.append(abs(y - prediction))
        mean += (errors[-1] - mean) / len(errors)
        if paused:
            paused = sum(errors[-20:]) / len(errors[-20:]) >= mean
        elif mean > 0:
            detector.update(errors[-1] / mean)
            paused = detector.drift_detected
    prediction, abstain = np.array(said).T
    return prediction, abstain > 0


def refit_pynomaly(points, window_size=1000, every=100):
    """Score each point after the first window, refitting on the window every so many points."""
    from PyNomaly.loop import LocalOutlierProbability

    for start in range(window_size, len(points), every):
        model = LocalOutlierProbability(points[start - window_size : start], n_neighbors=10).fit()
        for point in points[start : start + every]:
            model.stream(point)
