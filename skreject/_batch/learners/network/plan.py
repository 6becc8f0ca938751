"""What one training run is given: the data, and every setting with "auto" resolved."""

from itertools import pairwise
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.columns.scaling import Scale
from skreject._batch.learners.network.alpha import AlphaRule
from skreject._batch.learners.network.forward import ACTIVATIONS, Shape
from skreject._batch.learners.network.solvers import SOLVERS
from skreject._batch.tools.arrays import Indices, Mask
from skreject._batch.tools.progress import Progress
from skreject._data import Floats
from skreject._params import check_choice, check_flag, check_number, check_seed, raise_invalid

WARM_UP = 0.05
AUTO_EPOCHS = 20
# Training holds about ten float32 copies of each weight, and a few of each activation.
MAX_WEIGHTS = 50_000_000


class Task(NamedTuple):
    """The data, in the network's units."""

    x: Any  # float32 (n_samples, n_inputs)
    y: Any  # float32 (n_samples, n_outputs)
    weight: Floats
    labels: Scale
    n_numbers: int  # the first inputs
    n_columns: int  # numbers and categories
    whitened: slice  # among the inputs
    usable: Mask  # (members, inputs)
    train: list[Indices]  # per member
    validation: list[Indices]
    progress: Progress


class Variant(NamedTuple):
    """What may differ between members of one compiled program."""

    periodic: bool
    whitened: bool
    weight_decay: float


class Plan(NamedTuple):
    """See `AbstainingRegressor` for the meanings. `alpha_init` is in the network's units."""

    hidden_layer_sizes: tuple[int, ...]
    shape: Shape
    solver: str
    learning_rate: float
    batch_size: int
    epochs: int
    steps_per_epoch: int
    early_stopping: bool
    alpha_init: float
    rule: AlphaRule
    normalized: bool  # whether the rule's error is the paper's normalised one
    loss: str
    name: str = "epoch"  # for the progress bar

    def rates(self, steps: np.ndarray) -> Floats:
        """The learning rate after so many steps."""
        if self.solver == "sgd":
            return self.learning_rate / (1 + 1e-6 * steps)
        done = steps / (self.epochs * self.steps_per_epoch)
        return self.learning_rate * np.minimum(0.02 + done / WARM_UP, (1 - done) / (1 - WARM_UP))


class Size(NamedTuple):
    """The defaults that depend on the number of distinct rows."""

    n_members: int
    hidden_layer_sizes: tuple[int, ...]
    batch_size: int
    steps: int
    weight_decay: float


def size_for(n_rows: int) -> Size:
    """Few rows are best served by many small members, many rows by a few large ones."""
    if n_rows < 3000:
        return Size(10, (32, 32), 64, int(np.clip(6 * n_rows, 100, 600)), 0.15)
    if n_rows < 30_000:
        return Size(5, (48, 48), 128, max(1000, n_rows // 8), 0.1)
    return Size(5, (96, 96, 96), 256, max(3000, n_rows // 50), 0.03)


def _or(value: Any, default: Any) -> Any:
    return default if isinstance(value, str) else value


def count_members(model: Any, n_rows: int, n_folds: int) -> int:
    """The number of members. By default each fold has equally many."""
    return _or(model.n_members, n_folds * ceil(size_for(n_rows).n_members / n_folds))


def make_plan(model: Any, task: Task) -> Plan:
    """Resolve the parameters of an `AbstainingRegressor` for one task."""
    (n_rows, n_inputs), n_outputs = task.x.shape, task.y.shape[1]
    size = size_for(n_rows)
    # The last hidden layer must not be a bottleneck for many outputs.
    narrowest = min(32 * ceil(n_outputs / 16), 256)
    widths = _or(model.hidden_layer_sizes, [max(w, narrowest) for w in size.hidden_layer_sizes])
    n_frequencies = _or(model.n_frequencies, min(6, 100 // max(task.n_numbers, 1))) * (
        task.n_numbers > 0
    )
    batch_size = _or(model.batch_size, size.batch_size)
    steps_per_epoch = model.steps_per_epoch or ceil(max(map(len, task.train)) / batch_size)

    sides = [n_inputs + n_frequencies * task.n_numbers, *map(int, widths), n_outputs + 1]
    n_weights = sum(a * b for a, b in pairwise(sides))
    n_values = len(task.train) * max(n_weights, int(batch_size) * sum(sides))
    if n_values > MAX_WEIGHTS:
        raise ValueError(
            f"The members would hold {n_values:,} weights or activations; the limit is "
            f"{MAX_WEIGHTS:,}. Lower hidden_layer_sizes, n_members, n_frequencies or batch_size."
        )

    normalized = model.max_normalized_mse is not None
    max_error = model.max_normalized_mse
    if model.max_rmse is not None:
        max_error = float(np.mean(np.square(list(np.ravel(model.max_rmse)), dtype=float)))
    label_variance = np.mean(task.labels.spread**2)
    return Plan(
        hidden_layer_sizes=tuple(map(int, widths)),
        # Normalised steps move the gate too slowly without a gain; the paper's SGD has none.
        shape=Shape(model.activation, int(n_frequencies), 1.0 if model.solver == "sgd" else 4.0),
        solver=model.solver,
        learning_rate=model.learning_rate,
        batch_size=int(batch_size),
        epochs=int(model.max_epochs),
        steps_per_epoch=int(_or(steps_per_epoch, size.steps // AUTO_EPOCHS)),
        early_stopping=model.early_stopping,
        alpha_init=(
            0.5 * task.y.var(axis=0).sum() + 1e-6
            if isinstance(model.alpha_init, str)
            else model.alpha_init / label_variance
        ),
        rule=AlphaRule(
            model.max_abstention, max_error, model.alpha_gains, model.alpha_clip, model.two_sided
        ),
        normalized=normalized,
        loss=model.loss,
    )


def check_parameters(model: Any) -> None:
    """Check all parameters of an `AbstainingRegressor` but its targets."""
    auto = ["auto"]
    widths = model.hidden_layer_sizes
    if not (isinstance(widths, str) and widths == "auto"):
        if not isinstance(widths, tuple | list) or not widths:
            raise_invalid(
                "hidden_layer_sizes", "a tuple of one or more layer widths or 'auto'", widths
            )
        for width in widths:
            check_number("each of hidden_layer_sizes", width, 1, integer=True)
    check_choice("activation", model.activation, ACTIVATIONS)
    check_number("n_members", model.n_members, 1, 100, integer=True, also=auto)
    check_number("n_folds", model.n_folds, 2, 100, integer=True, also=auto)
    check_number("n_frequencies", model.n_frequencies, 0, integer=True, also=auto)
    check_choice("input_scaling", model.input_scaling, ["auto", "standard", None])
    check_choice("loss", model.loss, ["abstention", "squared_error"])
    check_choice("solver", model.solver, SOLVERS)
    check_number("learning_rate", model.learning_rate, 0, inf, "()")
    check_number("weight_decay", model.weight_decay, 0, also=auto)
    check_number("batch_size", model.batch_size, 1, integer=True, also=auto)
    check_number("max_epochs", model.max_epochs, 1, integer=True)
    check_number("steps_per_epoch", model.steps_per_epoch, 1, integer=True, also=["auto", None])
    check_number("alpha_init", model.alpha_init, 0, inf, "()", also=auto)
    _check_pair("alpha_gains", model.alpha_gains, (0, inf), (0, inf))
    if model.alpha_clip is not None:
        _check_pair("alpha_clip", model.alpha_clip, (0, 1, "(]"), (1, inf))
    check_choice("decision", model.decision, ["risk", "gate"])
    if model.decision == "gate" and model.loss != "abstention":
        raise_invalid("loss", "'abstention' where the gate decides", model.loss)
    check_number("n_neighbors", model.n_neighbors, 0, 64, integer=True)
    for name in ("scale_labels", "early_stopping", "two_sided", "trees", "refuse_outside"):
        check_flag(name, getattr(model, name))
    if not isinstance(model.verbose, bool):
        check_number("verbose", model.verbose, 0, integer=True)
    check_seed(model.random_state)


def _check_pair(name: str, pair: Any, *ranges: Any) -> None:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise_invalid(name, "a pair of numbers", pair)
    for index, bounds in enumerate(ranges):
        check_number(f"{name}[{index}]", pair[index], *bounds)
