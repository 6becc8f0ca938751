"""The compiled training program. Only this module imports TensorFlow, and only `fit` needs it.

Each program runs in a session of its own, on one CPU thread. Steps this small are slower on
several, and a session, unlike a `tf.function`, frees its compiled code when it is dropped.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.learners.network import solvers
from skreject._batch.learners.network.forward import Shape, Weights, abstention_loss, heads, hidden
from skreject._batch.learners.network.loop import compiled_loop

# Each keeps about 15 MB.
CACHED_PROGRAMS = 32
# Linux's PF_FORKNOEXEC.
FORKED_WITHOUT_EXEC = 0x40
# A sound runtime compiles and runs a short loop in a small part of this time.
PROBE_SECONDS = 10


def _start_tensorflow() -> Any:
    """Import and start it without a word printed, and leave the environment as it was."""
    before = dict(os.environ)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Otherwise the first session's number of threads would hold for the user's own code too.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")
    try:
        import tensorflow

        # The runtime reads those settings once, when it starts.
        _open_session(tensorflow, tensorflow.Graph()).close()
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"AbstainingRegressor.fit needs TensorFlow, which cannot be imported ({error}). Run "
            "`pip install tensorflow`. Where that has no wheel, as on Intel macOS, fit on another "
            "machine and load the model here, or use SelectiveRegressor. Only this fit needs it.",
            name=error.name,
        ) from error
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)
    return tensorflow


def _open_session(tf: Any, graph: Any) -> Any:
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1, device_count={"GPU": 0}
    )
    return tf.compat.v1.Session(graph=graph, config=config)


def _was_forked() -> bool:
    """Whether this process is a fork that has run no `exec`. Only Linux tells."""
    stat = Path("/proc/self/stat")
    if sys.platform != "linux" or not stat.exists():
        return False
    return bool(int(stat.read_text().rpartition(")")[2].split()[6]) & FORKED_WITHOUT_EXEC)


def _responds() -> bool:
    """Whether a tiny program runs. It hangs if a fork has left the runtime's threads behind."""

    def step(i: Any, parts: list[Any]) -> tuple[Any, list[Any]]:
        # XLA hands independent work, as a training step has, to the runtime's pool of threads.
        return i + 1, [x @ x for x in parts]

    def probe() -> None:
        with tf.Graph().as_default() as graph:
            fed = [tf.compat.v1.placeholder(tf.float32, (64, 64)) for _ in range(32)]
            result = compiled_loop(tf, lambda i, _: i < 2, step, (tf.constant(0), fed))
        with _open_session(tf, graph) as session:
            session.run(result, {x: np.zeros(x.shape) for x in fed})

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(PROBE_SECONDS)
    return not thread.is_alive()


_WAS_IMPORTED = "tensorflow" in sys.modules
tf = _start_tensorflow()
# The one process in which the runtime works.
_PID = None if _WAS_IMPORTED and _was_forked() and not _responds() else os.getpid()
_LOCK = threading.Lock()

Loss = Callable[[Any, Any, Any, Any], Any]
State = list[solvers.Slot]


class Block(NamedTuple):
    """The inputs of up to a fixed number of steps, so that no row count enters a compiled shape."""

    x: Any  # (steps, members, batch, inputs)
    y: Any  # (steps, members, batch, outputs)
    rates: Any  # (steps,)
    n_steps: Any  # how many of the steps to take
    steps_before: Any
    alpha: Any  # (members, 1)
    weight_decay: Any  # (members, 1, 1)
    masks: Any  # (members, first layer's rows, 1): 0 for what a member may not use


def check_process() -> None:
    """Refuse to train where TensorFlow would hang."""
    if os.getpid() != _PID:
        raise RuntimeError(
            "AbstainingRegressor cannot fit in a process forked after TensorFlow has run, because "
            'it would hang. Use the "spawn" start method, or joblib\'s default backend.'
        )


def squared_error(prediction: Any, logit: Any, y: Any, block: Block) -> Any:
    """The paper's loss (3), per member and row."""
    return tf.reduce_sum(tf.square(prediction - y), axis=2)


def abstention(prediction: Any, logit: Any, y: Any, block: Block) -> Any:
    """The paper's loss (5), per member and row."""
    return abstention_loss(tf, squared_error(prediction, logit, y, block), logit, block.alpha)


LOSSES: dict[str, Loss] = {"abstention": abstention, "squared_error": squared_error}


def gradients(shape: Shape, loss: Loss, weights: Weights, x: Any, y: Any, block: Block) -> Any:
    """The gradient of each member's mean loss, for the periodic features and then each layer."""
    prediction, logit = heads(shape, weights, hidden(tf, shape, weights, x))
    total = tf.reduce_sum(tf.reduce_mean(loss(prediction, logit, y, block), axis=1))
    trained = [weights.periodic, *weights.layers]
    return tf.gradients(total, trained, unconnected_gradients=tf.UnconnectedGradients.ZERO)


def run_block(shape: Shape, solver: str, loss: Loss, state: State, block: Block) -> State:
    """Take a block of steps in one call of one XLA program."""
    return _run(_steps, (shape, solver, loss), state, block)


def refresh_bases(state: State) -> State:
    """Move SOAP to the eigenbasis of the present covariances."""
    return _run(_refresh, (), state)


def _steps(shape: Shape, solver: str, loss: Loss, state: State, block: Block) -> State:
    def unfinished(i: Any, state: State, block: Block) -> Any:
        return i < block.n_steps

    def step(i: Any, state: State, block: Block) -> tuple[Any, State, Block]:
        x, y = tf.gather(block.x, i), tf.gather(block.y, i)
        slopes = gradients(shape, loss, solvers.weights_of(state), x, y, block)
        count = block.steps_before + tf.cast(i + 1, tf.float32)
        rate = tf.gather(block.rates, i)
        state = solvers.step(
            tf, solver, state, slopes, rate, count, block.weight_decay, block.masks
        )
        return i + 1, state, block

    return compiled_loop(tf, unfinished, step, (tf.constant(0), state, block))[1]


def _refresh(state: State) -> State:
    # Unlike LAPACK's, these eigenvectors have the same bits for any number of threads.
    return [solvers.refresh(tf, slot, lambda matrix: tf.linalg.eigh(matrix)[1]) for slot in state]


def _run(function: Callable[..., State], settings: tuple[Any, ...], *arguments: Any) -> State:
    """Run `function` on nested arrays, in a session that is kept for arrays of those shapes."""
    flat = tf.nest.flatten(arguments)
    with _LOCK:
        program = _program(function, settings, *(np.shape(part) for part in flat))
        if not program:
            with tf.Graph().as_default() as graph:
                feeds = [tf.compat.v1.placeholder(part.dtype, part.shape) for part in flat]
                result = function(*settings, *tf.nest.pack_sequence_as(arguments, feeds))
                fetches = [tf.identity(part) for part in tf.nest.flatten(result)]
            program.append(_open_session(tf, graph).make_callable(fetches, feeds))
    return tf.nest.pack_sequence_as(arguments[0], program[0](*flat))


@lru_cache(CACHED_PROGRAMS)
def _program(*key: Any) -> list[Callable[..., Any]]:
    """The place that holds the program for this key, once it is built."""
    return []
