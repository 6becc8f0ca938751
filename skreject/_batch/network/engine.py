"""The compiled training program. Only this module imports TensorFlow, and only `fit` needs it."""

import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.network import solvers
from skreject._batch.network.forward import Network, Shape, abstention_loss, heads, hidden

# Each program keeps about 15 MB and 150 memory maps until the process ends, and Linux allows a
# process 65,530 maps.
MAX_PROGRAMS = 200


def _import_tensorflow() -> Any:
    """Import without a word printed, and leave the environment as it was."""
    before = dict(os.environ)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # joblib gives each worker its share of the cores this way, which TensorFlow would ignore.
    if "OMP_NUM_THREADS" in before:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", before["OMP_NUM_THREADS"])
    try:
        import tensorflow

        # The runtime reads the settings when it starts, which is at its first operation.
        tensorflow.add(1.0, 1.0)
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)
    return tensorflow


tf = _import_tensorflow()
_PID = os.getpid()
_LOCK = threading.Lock()
_programs: dict[Any, Callable[..., Any]] = {}

Loss = Callable[[Any, Any, Any, Any], Any]


class Block(NamedTuple):
    """The inputs of up to a fixed number of steps, so that no row count enters a compiled shape."""

    x: Any  # (steps, members, batch, inputs)
    y: Any  # (steps, members, batch, outputs)
    rates: Any  # (steps,)
    n_steps: Any  # how many of the steps to take
    steps_before: Any
    alpha: Any  # (members, 1)
    weight_decay: Any  # (members, 1, 1)
    masks: Any  # (members, inputs and waves, 1): 0 for what a member's first layer may not use


def check_process() -> None:
    """Refuse to train where TensorFlow would hang."""
    if os.getpid() != _PID:
        raise RuntimeError(
            "AbstainingRegressor cannot fit in a process forked after an earlier fit, because "
            'TensorFlow would hang. Use the "spawn" start method, or joblib\'s default backend.'
        )


def row_losses(prediction: Any, logit: Any, y: Any, block: Block) -> Any:
    """What training minimises, per member and row."""
    error = tf.reduce_sum(tf.square(prediction - y), axis=2)
    return abstention_loss(tf, error, logit, block.alpha)


def gradients(shape: Shape, loss: Loss, network: Network, x: Any, y: Any, block: Block) -> Any:
    """The gradient of each member's mean loss, for the waves and then each layer."""
    weights = [network.waves, *network.layers]
    with tf.GradientTape() as tape:
        tape.watch(weights)
        prediction, logit = heads(shape, network, hidden(tf, shape, network, x))
        total = tf.reduce_sum(tf.reduce_mean(loss(prediction, logit, y, block), axis=1))
    return tape.gradient(total, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO)


def run_block(
    shape: Shape, solver: str, loss: Loss, state: list[solvers.Slot], block: Block
) -> list[solvers.Slot]:
    """Take a block of steps in one call of one XLA program."""
    arguments = (state, block)
    key = (shape, solver, loss, *(tuple(part.shape) for part in tf.nest.flatten(arguments)))
    with _LOCK:
        if key not in _programs:
            if len(_programs) >= MAX_PROGRAMS:
                raise RuntimeError(
                    f"This process has compiled {MAX_PROGRAMS} different networks, the limit: "
                    "TensorFlow never frees them. Continue in a new process."
                )
            _programs[key] = _compile(shape, solver, loss, arguments)
    return _programs[key](*tf.nest.map_structure(tf.convert_to_tensor, arguments))


def _compile(shape: Shape, solver: str, loss: Loss, arguments: Any) -> Callable[..., Any]:
    def steps(state: list[solvers.Slot], block: Block) -> list[solvers.Slot]:
        def step(i: Any, state: list[solvers.Slot]) -> tuple[Any, list[solvers.Slot]]:
            x, y = tf.gather(block.x, i), tf.gather(block.y, i)
            slopes = gradients(shape, loss, solvers.network_of(state), x, y, block)
            count = block.steps_before + tf.cast(i + 1, tf.float32)
            rate = tf.gather(block.rates, i)
            return i + 1, solvers.step(
                tf, solver, state, slopes, rate, count, block.weight_decay, block.masks
            )

        return tf.while_loop(lambda i, _: i < block.n_steps, step, (0, state))[1]

    # A concrete function is never traced again, so TensorFlow has nothing to warn about.
    specs = tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), arguments)
    return tf.function(steps, jit_compile=True, autograph=False).get_concrete_function(*specs)


def eigenvectors(matrices: Any) -> Any:
    """Unlike LAPACK's, these have the same bits for any number of threads."""
    return tf.linalg.eigh(matrices)[1]


def input_slopes(shape: Shape, network: Network, x: Any) -> Any:
    """The gradient of the summed outputs, as (members, rows, inputs)."""
    network = tf.nest.map_structure(lambda part: tf.constant(part, tf.float32), network)
    rows = tf.stack([tf.constant(x, tf.float32)] * network.waves.shape[0])
    with tf.GradientTape() as tape:
        tape.watch(rows)
        prediction = heads(shape, network, hidden(tf, shape, network, rows))[0]
    return tape.gradient(prediction, rows).numpy().astype(np.float64)
