"""The paper's method through public parameters, and its baselines through the training loop."""

import numpy as np

from skreject import AbstainingRegressor
from skreject._batch.network.engine import tf
from skreject._batch.network.fitting import make_task
from skreject._batch.network.forward import abstention_loss, heads, hidden
from skreject._batch.network.plan import Variant, make_plan
from skreject._batch.network.scaling import Inputs
from skreject._batch.network.training import train
from skreject._batch.rows import deal, merge_rows

ADDITIONS_OFF = {
    "n_members": 1,
    "n_frequencies": 0,
    "input_scaling": "standard",
    "scale_labels": False,
    "solver": "sgd",
    "weight_decay": 0.0,
    "steps_per_epoch": None,
    "early_stopping": False,
    "alpha_gains": (1.0, 1.0),
    "alpha_clip": (0.8, 1.25),
    "two_sided": False,
    "n_neighbors": 0,
    "decision": "gate",
}


def dar(**settings):
    return AbstainingRegressor(**{**ADDITIONS_OFF, **settings})


# The other losses see two outputs: the mean, and the log of the variance.
def mse_loss(prediction, logit, y, block):
    """Equation (3)."""
    return (prediction[..., 0] - y[..., 0]) ** 2


def heteroscedastic_loss(prediction, logit, y, block):
    """Equation (6)."""
    log_variance = prediction[..., 1]
    return 0.5 * (mse_loss(prediction, logit, y, block) * tf.exp(-log_variance) + log_variance)


def one_stage_loss(prediction, logit, y, block):
    """Equation (7)."""
    return abstention_loss(
        tf, heteroscedastic_loss(prediction, logit, y, block), logit, block.alpha
    )


def fit_with_loss(model, loss, X, y, X_test):
    """Train as `model` would, under another loss: the test mean, std and mask, and the history."""
    rng = np.random.default_rng(model.random_state)
    y = np.column_stack([y, 0 * y])
    rows = merge_rows(X, y, np.ones(len(y)), None)
    inputs = Inputs.fit(X, rows.source, rows.weight, model.input_scaling)
    task = make_task(model, X, y, rows, inputs, deal(rng, rows.unit, model.n_folds), 1)
    plan = make_plan(model, task)
    # Without spread, the second output stays out of the errors that steer α.
    task = task._replace(labels=task.labels._replace(spread=np.array([1.0, 0.0])))
    network, history, _ = train(plan, task, [Variant(False, False, 0.0)], rng, loss)
    features = hidden(np, plan.shape, network, inputs.transform(X_test)[None])
    (prediction,), (logit,) = heads(plan.shape, network, features)
    # The history averages over both outputs.
    for name in history:
        history[name] *= {"error": np.sqrt(2), "abstention": 1}.get(name.split("_")[-1], 2)
    return prediction[:, 0], np.exp(0.5 * prediction[:, 1]), logit > 0, history


def fit_model(model, X, y, X_test):
    """The same four things for the estimator itself."""
    model.fit(X, y)
    return *model.predict(X_test, return_std=True), model.predict_abstain(X_test), model.history_


def answered(y, mean, std, abstain, _history=None):
    """RMSE and NLL of the answered rows, and the abstained share. As in the paper's Table 2, the
    NLL leaves out ½·log 2π."""
    if abstain.all():
        return np.nan, np.nan, 1.0
    error, std = (y - mean)[~abstain], std[~abstain]
    nll = np.mean(0.5 * (error / std) ** 2 + np.log(std))
    return np.sqrt(np.mean(error**2)), nll, abstain.mean()
