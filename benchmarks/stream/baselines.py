"""Three simple regressors, each of which rejects by its recent error with hindsight."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from benchmarks.stream.data import START, losses
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor, prequential


def neighbours(X, y):
    """Five neighbours in a window of 1,000."""
    model = OnlineRejectingRegressor(WindowedKNeighborsRegressor(), "baseline")
    return prequential(model, X, y).prediction


def least_squares(X, y, forgetting=0.999):
    """Recursive least squares, on features standardised over the whole stream."""
    inputs = np.nan_to_num(StandardScaler().fit_transform(X))
    inputs = np.column_stack([inputs, np.ones(len(X))])
    labels = y.reshape(len(y), -1)
    covariance = 100 * np.eye(inputs.shape[1])
    weights, prediction = np.zeros((inputs.shape[1], labels.shape[1])), np.empty_like(labels)
    for t, x in enumerate(inputs):
        prediction[t] = x @ weights
        gain = covariance @ x
        scale = forgetting + x @ gain
        weights += np.outer(gain / scale, labels[t] - prediction[t])
        covariance = (covariance - np.outer(gain, gain) / scale) / forgetting
    return prediction.reshape(y.shape)


def last_label(X, y):
    """Repeat the label of the row before."""
    return np.concatenate([y[:1], y[:-1]])


BASELINES = {"kNN": neighbours, "least squares": least_squares, "last label": last_label}


def tuned_rmse(y, prediction, share=0.3):
    """The answered RMSE at the best time scale, under one threshold that refuses `share` in all."""
    loss = losses(y, prediction)
    results = []
    for rate in (1, 0.5, 0.3, 0.1, 0.03, 0.01, 0.003):
        recent = pd.Series(np.sqrt(loss)).ewm(alpha=rate).mean().shift().to_numpy()[START:]
        kept = np.argsort(recent, kind="stable")[: round((1 - share) * len(recent))]
        results.append(np.sqrt(loss[START:][kept].mean()))
    return float(min(results))
