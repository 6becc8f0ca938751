"""Every public call, ready for `run.py` to run at any number of rows."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skreject
from skreject import datasets, metrics

N_FEATURES = 8
SELECTIVE = skreject.SelectiveRegressor(Ridge(), max_abstention=0.3, random_state=0)
STREAM = skreject.OnlineRejectingRegressor(max_abstention=0.3)
RULES = ["risk", "drift", "baseline", "loop_data", "loop_error"]
MODELS = {
    "AbstainingRegressor": skreject.AbstainingRegressor(max_abstention=0.3, random_state=0),
    "SelectiveRegressor": SELECTIVE,
    "CertifiedRegressor": skreject.CertifiedRegressor(SELECTIVE, tolerance=6, random_state=0),
    "OnlineRejectingRegressor": STREAM,
    "WindowedKNeighborsRegressor": skreject.WindowedKNeighborsRegressor(),
    "pipeline": make_pipeline(StandardScaler(), SELECTIVE),
    **{rule: clone(STREAM).set_params(rejector=rule) for rule in RULES},
}


class Call(NamedTuple):
    """`make(n_rows, frame)` gives a function without arguments, which can be pickled."""

    make: Callable
    small: int
    large: int
    takes_frames: bool = True


def draw(n_rows, frame, seed=1):
    """Friedman's first problem, with noise that grows along one feature."""
    X, y = make_friedman1(n_rows, n_features=N_FEATURES, random_state=seed)
    y += np.random.default_rng(seed).normal(0, 3 * X[:, 5])
    return (pd.DataFrame(X).add_prefix("x"), pd.Series(y)) if frame else (X, y)


@cache
def fitted(name, frame):
    return clone(MODELS[name]).fit(*draw(2000, frame, seed=0))


def fit(name):
    return Call(lambda n, frame: partial(clone(MODELS[name]).fit, *draw(n, frame)), 200, 2000)


def on_model(function, name, *, labels=False, small=1, large=3000):
    """`function(model, X)` or `function(model, X, y)`; a string names a method."""

    def make(n_rows, frame):
        model = copy.deepcopy(fitted(name, frame))
        call = getattr(model, function) if isinstance(function, str) else partial(function, model)
        return partial(call, *draw(n_rows, frame)[: 1 + labels])

    return Call(make, small, large)


def on_scores(function, large=50_000, **options):
    def make(n_rows, frame):
        columns = np.random.default_rng(0).normal(size=(3, n_rows))
        return partial(function, *(map(pd.Series, columns) if frame else columns), **options)

    return Call(make, 100, large)


def decide_and_learn(model, X, y):
    # No more than 10,000 rows can wait for their labels.
    for start in range(0, len(y), 5000):
        rows = slice(start, start + 5000)
        model.learn(model.decide(X[rows]).row_id, y[rows])


def sweep(model, X, y):
    skreject.sweep_rejectors(model, X, y, RULES[:3])


def through_river(model, X, y):
    bridge = skreject.to_river(model)
    for row, label in zip(X.tolist(), y.tolist(), strict=True):
        x = dict(enumerate(row))
        bridge.predict_one(x)
        bridge.learn_one(x, label)


def plot(display, *arguments):
    """Make a plot and render it."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = display(*arguments).figure_
    figure.canvas.draw()
    plt.close(figure)


def history(n_epochs, frame):
    model = copy.deepcopy(fitted("AbstainingRegressor", frame))
    model.history_ = {key: np.resize(values, n_epochs) for key, values in model.history_.items()}
    return partial(plot, metrics.HistoryDisplay.from_estimator, model)


def next_step(n_rows, frame):
    return partial(datasets.make_next_step, draw(n_rows, frame)[0], lags=3)


BATCH = ["AbstainingRegressor", "SelectiveRegressor", "CertifiedRegressor"]
ONLINE, KNN = "OnlineRejectingRegressor", "WindowedKNeighborsRegressor"
QUESTIONS = ["predict", "score_samples", "predict_abstain", "predict_std"]
OPTIONS = {
    "abstention_cost": {"cost": 1},
    "coverage_at_rmse": {"rmse": 1},
    "rmse_at_coverage": {"coverage": 0.5},
}
SCORERS = {
    "risk_coverage_scorer": metrics.risk_coverage_scorer,
    "rmse_reject_scorer": metrics.rmse_reject_scorer,
    "make_selective_scorer": metrics.make_selective_scorer(metrics.abstention_cost, cost=3),
}
DISPLAYS = ["RiskCoverageDisplay", "RMSERejectDisplay", "StreamErrorDisplay"]

CALLS = {
    "Batch estimators": {
        f"{name}.{method}": fit(name) if method == "fit" else on_model(method, name)
        for name in BATCH
        for method in ("fit", *QUESTIONS)
    },
    "Streams": {
        **{f"{name}.fit": fit(name) for name in (ONLINE, KNN)},
        **{f"{ONLINE}.{method}": on_model(method, ONLINE, large=2000) for method in QUESTIONS},
        f"{KNN}.predict": on_model("predict", KNN, large=2000),
        f"{KNN}.partial_fit": on_model("partial_fit", KNN, labels=True, large=2000),
        **{
            f"partial_fit_predict, {rule}": on_model(
                "partial_fit_predict", rule, labels=True, large=1000
            )
            for rule in RULES
        },
        "decide, learn": on_model(decide_and_learn, ONLINE, labels=True, large=1000),
        "prequential": on_model(skreject.prequential, ONLINE, labels=True, large=1000),
        "sweep_rejectors": on_model(sweep, ONLINE, labels=True, small=100, large=1000),
        "to_river": on_model(through_river, ONLINE, labels=True, large=500)._replace(
            takes_frames=False
        ),
    },
    "Functions and scorers, on a pipeline": {
        **{
            name: on_model(getattr(skreject, name), "pipeline")
            for name in ("predict_abstain", "predict_selective", "predict_std")
        },
        **{
            name: on_model(function, "pipeline", labels=True, small=100)
            for name, function in {"calibrate": skreject.calibrate, **SCORERS}.items()
        },
    },
    "Metrics and plots": {
        **{
            name: on_scores(getattr(metrics, name), **OPTIONS.get(name, {}))
            for name in metrics.__all__
            if name.islower() and name not in SCORERS
        },
        **{
            name: on_scores(partial(plot, getattr(metrics, name).from_predictions), 20_000)
            for name in DISPLAYS
        },
        "HistoryDisplay": Call(history, 20, 1000, takes_frames=False),
    },
    "Data": {
        "make_hill": Call(lambda n, _: partial(datasets.make_hill, n), 100, 50_000, False),
        "make_chaotic_stream": Call(
            lambda n, _: partial(datasets.make_chaotic_stream, segment_size=n // 3), 99, 9000, False
        ),
        "make_next_step": Call(next_step, 100, 50_000),
    },
}
