"""Every public call, ready for `run.py` to run at any number of rows."""

import copy
import pickle
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skreject
from benchmarks.timing.inputs import FORMS, draw, draw_scores, first_numbers
from skreject import datasets, metrics

ARRAYS, TABLES = FORMS[:1], FORMS[:3]
FIT_ROWS = 2000
TARGETS = {"max_abstention": 0.3, "tolerance": 6}
NETWORK, SELECTIVE, CERTIFIED = "AbstainingRegressor", "SelectiveRegressor", "CertifiedRegressor"
ONLINE, KNN = "OnlineRejectingRegressor", "WindowedKNeighborsRegressor"
RULES = ["risk", "drift", "baseline", "loop_data", "loop_error"]

LINEAR = make_pipeline(FunctionTransformer(first_numbers), Ridge())
AROUND_LINEAR = skreject.SelectiveRegressor(LINEAR, **TARGETS, random_state=0)
MODELS = {
    NETWORK: skreject.AbstainingRegressor(**TARGETS, random_state=0),
    SELECTIVE: AROUND_LINEAR,
    CERTIFIED: skreject.CertifiedRegressor(
        AROUND_LINEAR, tolerance=6, max_miss_rate=0.2, random_state=0
    ),
    "pipeline": make_pipeline(StandardScaler(), AROUND_LINEAR),
    ONLINE: skreject.OnlineRejectingRegressor(**TARGETS),
    KNN: skreject.WindowedKNeighborsRegressor(),
    **{
        rule: skreject.OnlineRejectingRegressor(rejector=rule, max_abstention=0.3) for rule in RULES
    },
}


class Call(NamedTuple):
    """`make(n_rows, form)` gives a function without arguments, which can be pickled."""

    make: Callable
    sizes: tuple[int, ...]
    forms: tuple[str, ...]


def forms_for(name):
    if name in (KNN, "pipeline"):
        return ARRAYS
    return TABLES if name in (NETWORK, SELECTIVE, CERTIFIED) else FORMS


@cache
def _fitted(name, form):
    return clone(MODELS[name]).fit(*draw(FIT_ROWS, form, seed=0))


def fitted(name, form):
    """A fresh copy. A model that was fitted on pandas takes every form with names."""
    return copy.deepcopy(_fitted(name, form if form == "array" else "pandas"))


def fit(name, sizes=(200, FIT_ROWS), forms=None):
    def make(n_rows, form):
        return partial(clone(MODELS[name]).fit, *draw(n_rows, form))

    return Call(make, sizes, forms or forms_for(name))


def on_model(function, name, sizes=(1, 2000), *, labels=False, forms=None):
    """`function(model, X)` or `function(model, X, y)`; a string names a method."""

    def make(n_rows, form):
        model = fitted(name, form)
        call = getattr(model, function) if isinstance(function, str) else partial(function, model)
        return partial(call, *draw(n_rows, form)[: 1 + labels])

    return Call(make, sizes, forms or forms_for(name))


def storing(name):
    def dumps(_, form):
        return partial(pickle.dumps, fitted(name, form))

    def loads(_, form):
        return partial(pickle.loads, dumps(_, form)())

    return {f"pickle.{f.__name__}": Call(f, (FIT_ROWS,), FORMS[:2]) for f in (dumps, loads)}


def answers(name):
    """What every estimator with a reject option is asked."""
    return {
        "predict": on_model("predict", name),
        "score_samples": on_model("score_samples", name),
        "predict_interval": on_model("predict_interval", name),
        "assess": on_model(skreject.assess, name),
        "explain": on_model(skreject.explain, name, (1, 200)),
        "monitor": on_model(skreject.monitor, name, (100, 2000), labels=True),
        **storing(name),
    }


def on_scores(function, large=50_000, forms=TABLES, **options):
    def make(n_rows, form):
        return partial(function, *draw_scores(n_rows, form), **options)

    return Call(make, (100, large), forms)


def decide_and_learn(model, X, y):
    model.learn(model.decide(X).row_id, y)


def sweep(model, X, y):
    skreject.sweep_rejectors(model, X, y, RULES[:3])


def through_river(model, X, y):
    bridge = skreject.to_river(model)
    for row, label in zip(X, y.tolist(), strict=True):
        bridge.predict_one(row)
        bridge.learn_one(row, label)


def plot(display, *arguments):
    """Make a plot and render it."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = display(*arguments).figure_
    figure.canvas.draw()
    plt.close(figure)


def history(n_epochs, form):
    model = fitted(NETWORK, form)
    model.history_ = {key: np.resize(values, n_epochs) for key, values in model.history_.items()}
    return partial(plot, metrics.HistoryDisplay.from_estimator, model)


def next_step(n_rows, form):
    return partial(datasets.make_next_step, first_numbers(draw(n_rows, form)[0]), lags=3)


OPTIONS = {
    "abstention_cost": {"cost": 1},
    "coverage_at_rmse": {"rmse": 1},
    "miss_cost": {"cost": 0.3, "tolerance": 1},
    "miss_rate_at_coverage": {"coverage": 0.5, "tolerance": 1},
    "rmse_at_coverage": {"coverage": 0.5},
    "selective_miss_rate": {"tolerance": 1},
}
DISPLAYS = ["RiskCoverageDisplay", "RMSERejectDisplay", "StreamErrorDisplay"]

CALLS = {
    NETWORK: {
        "fit": fit(NETWORK, (FIT_ROWS,), FORMS[:2]),
        **answers(NETWORK),
        "calibrate": on_model(skreject.calibrate, NETWORK, (100, 2000), labels=True),
    },
    SELECTIVE: {"fit": fit(SELECTIVE), **answers(SELECTIVE)},
    CERTIFIED: {
        "fit": fit(CERTIFIED, (FIT_ROWS,)),
        "assess": on_model(skreject.assess, CERTIFIED),
        "calibrate": on_model(skreject.calibrate, CERTIFIED, (100, 2000), labels=True),
        **storing(CERTIFIED),
    },
    ONLINE: {
        "fit": fit(ONLINE),
        "partial_fit_predict": on_model("partial_fit_predict", ONLINE, labels=True),
        "decide, learn": on_model(decide_and_learn, ONLINE, (1, 1000), labels=True),
        **answers(ONLINE),
        "prequential": on_model(skreject.prequential, ONLINE, labels=True),
        "sweep_rejectors": on_model(sweep, "risk", (100, 1000), labels=True),
        "to_river": on_model(through_river, ONLINE, (1, 500), labels=True, forms=("dicts",)),
    },
    "Other rejectors, and the nearest neighbours": {
        **{
            f"partial_fit_predict, {rule}": on_model(
                "partial_fit_predict", rule, (1, 1000), labels=True, forms=ARRAYS
            )
            for rule in RULES[1:]
        },
        f"{KNN}.partial_fit": on_model("partial_fit", KNN, labels=True),
        f"{KNN}.predict": on_model("predict", KNN),
    },
    "Through a pipeline": {
        "assess": on_model(skreject.assess, "pipeline"),
        "explain": on_model(skreject.explain, "pipeline", (1, 200)),
        **{
            name: on_model(getattr(metrics, name), "pipeline", (100, 2000), labels=True)
            for name in ("miss_rate_scorer", "risk_coverage_scorer")
        },
    },
    "Metrics": {
        name: on_scores(getattr(metrics, name), **OPTIONS.get(name, {}))
        for name in metrics.__all__
        if name.islower() and not name.endswith("_scorer")
    },
    "Plots": {
        **{
            name: on_scores(partial(plot, getattr(metrics, name).from_predictions), 20_000, ARRAYS)
            for name in DISPLAYS
        },
        "ExplanationDisplay": on_model(
            partial(plot, metrics.ExplanationDisplay.from_estimator), SELECTIVE, (1, 200)
        ),
        "HistoryDisplay": Call(history, (20,), ARRAYS),
    },
    "Data": {
        "make_hill": Call(lambda n, _: partial(datasets.make_hill, n), (100, 50_000), ARRAYS),
        "make_chaotic_stream": Call(
            lambda n, _: partial(datasets.make_chaotic_stream, segment_size=n // 3),
            (99, 9000),
            ARRAYS,
        ),
        "make_next_step": Call(next_step, (100, 50_000), ARRAYS),
    },
}
