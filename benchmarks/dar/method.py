"""The paper's method through public parameters, and its baselines through the training loop."""

import numpy as np

from skreject import AbstainingRegressor
from skreject._batch.columns.scaling import Rows, Scale
from skreject._batch.learners.network.fitting import make_task
from skreject._batch.learners.network.forward import abstention_loss, heads, hidden
from skreject._batch.learners.network.plan import Variant, make_plan
from skreject._batch.learners.network.program import tf
from skreject._batch.learners.network.training import train
from skreject._batch.recipe import Recipe
from skreject._batch.tools.progress import Progress
from skreject._batch.training_set import make_training_set

dar = AbstainingRegressor.from_paper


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
    recipe = Recipe({}, model.n_folds, most_folds=1)
    data = make_training_set(recipe, X, y, np.ones(len(y)), None, rng, Progress(0, shown=False))
    inputs, task = make_task(model, data)
    plan = make_plan(model, task)
    # Without spread, the second output stays out of the errors that steer α.
    task = task._replace(labels=Scale(np.zeros(2), np.array([1.0, 0.0])))
    weights, history, _ = train(plan, task, [Variant(False, False, 0.0)], rng, loss)
    x = inputs.transform(Rows(data.scaler, X_test), X_test[:, :0])
    x = np.pad(x, [(0, 0), (0, task.x.shape[1] - x.shape[1])])
    (prediction,), (logit,) = heads(plan.shape, weights, hidden(np, plan.shape, weights, x[None]))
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
