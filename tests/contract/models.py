"""Every estimator, rejector and wrapper, in a form that fits quickly."""

import warnings
from functools import cache

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skreject
from skreject._unwrap import unwrap
from skreject.metrics import risk_coverage_scorer
from tests.online.streams import REJECTORS, data_h

X, y = data_h()
X_NEW = data_h(60, seed=1)[0]

LINEAR = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), Ridge(1e-3))
NETWORK = skreject.AbstainingRegressor(
    max_abstention=0.3, max_epochs=2, steps_per_epoch=20, random_state=0
)
SELECTIVE = skreject.SelectiveRegressor(LINEAR, max_abstention=0.3, cv=2, random_state=0)
STREAM = skreject.OnlineRejectingRegressor(max_abstention=0.3)

BATCH = {
    "network": NETWORK,
    "gate": clone(NETWORK).set_params(decision="gate"),
    "selective": SELECTIVE,
    "certified": skreject.CertifiedRegressor(
        SELECTIVE, tolerance=0.3, max_miss_rate=0.2, random_state=0
    ),
}
STREAMS = {name: clone(STREAM).set_params(rejector=name) for name in REJECTORS}
STREAMS["late_knn"] = clone(STREAM).set_params(
    estimator=skreject.WindowedKNeighborsRegressor(window_size=100), delay=3, smoothing=2
)
WRAPPED = {
    "pipeline": make_pipeline(StandardScaler(), STREAM),
    "search": GridSearchCV(STREAM, {"delay": [0, 1]}, scoring=risk_coverage_scorer, cv=2),
    "target_transform": TransformedTargetRegressor(NETWORK, transformer=StandardScaler()),
    "frozen": FrozenEstimator(make_pipeline(StandardScaler(), NETWORK)),
}
MODELS = BATCH | STREAMS | WRAPPED
# One of each class. A rejector only ever sees rows that the stream estimator has checked.
CLASSES = {name: MODELS[name] for name in ("network", "selective", "certified", "risk")}
CLASSES["knn"] = skreject.WindowedKNeighborsRegressor(window_size=100)


def fit(model, X=X, y=y, **metadata):
    """A fitted copy. A target that is out of reach is no concern of the contract's."""
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(fit(model.estimator, X, y, **metadata))
    with warnings.catch_warnings(action="ignore", category=skreject.UnmetTargetWarning):
        return clone(model).fit(X, y, **metadata)


@cache
def fitted(name):
    """One shared model, which tests must not change."""
    return fit((MODELS | CLASSES)[name])


def outputs(model, X):
    """All that a model says about some rows, by name."""
    opened = unwrap(model)
    inner = opened.estimator
    said = {"prediction": model.predict(X)}
    if hasattr(inner, "score_samples"):
        said["score"] = inner.score_samples(opened.transform(X))
        said["abstain"] = skreject.predict_abstain(model, X)
    if hasattr(inner, "predict_std"):
        said["std"] = skreject.predict_std(model, X)
    return said


def assert_agree(found, expected, tolerance=1e-9):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)


def assert_sound(said, label_shape):
    """What holds for any rows at all; `label_shape` is that of their `y`."""
    for name, values in said.items():
        assert type(values) is np.ndarray
        assert values.shape == (label_shape if name in ("prediction", "std") else label_shape[:1])
        assert values.dtype == (bool if name == "abstain" else np.float64)
        assert np.isfinite(values).all(), name
    if "score" in said:
        assert (said["abstain"] == (said["score"] < 0)).all()
    if "std" in said:
        assert (said["std"] > 0).all()
