"""The default regressor: nearest neighbours, a linear model and a network, stacked online.

A kernel-weighted mean of the neighbours makes the first guess. Several experts each propose a
correction of it, and the combiner says how much of each to take.

A sample is a row's features, then its lagged and seasonal inputs, and then its label.
"""

from typing import Annotated, Any, ClassVar, Self

import numpy as np

from skreject._online.engine.compiled.compiler import Integers, Matrix, Vector
from skreject._online.engine.compiled.structs import Record, array_of
from skreject._online.engine.compiled.window import Window
from skreject._online.engine.pipeline import Steps
from skreject._online.engine.regressors.protocol import CompiledRegressor, compiled_regressor
from skreject._online.engine.regressors.stack import (
    combiner,
    experts,
    linear,
    memory,
    neighbors,
    network,
    seasons,
)
from skreject._online.engine.rows import Kept
from skreject._online.engine.sizes import Sizes, checked_sizes
from skreject._online.limits import check_memory

ON_ROW = (
    neighbors.find,
    neighbors.guess,
    experts.add_lags,
    seasons.add_inputs,
    network.propose,
    experts.propose,
    combiner.combine,
)
ON_LABEL = (
    memory.restart,
    memory.store,
    memory.index,
    combiner.learn,
    neighbors.learn_relevance,
    linear.learn,
    network.learn,
    seasons.learn,
    experts.learn_lags,
)

# Wider samples are replayed less often, so fewer of them are kept.
FULL_MEMORY_WIDTH = 32


class StackState(Record):
    """Samples are numbered as they come. Each part counts those that it has taken in."""

    n_stored: int
    n_forgotten: int  # those from before the latest restart
    n_indexed: int  # by the window
    n_scored: int  # the rows whose prediction has met its label, since the latest restart
    latest_clock: int  # of the row with the latest label
    mean_distance: float  # of the neighbours
    guess_loss: float  # the first guess's recent loss, over the mean loss


@compiled_regressor("stacked_regressor", type(None))
class StackedRegressor(CompiledRegressor):
    """The default regressor stage."""

    state: StackState
    outputs: Annotated[Any, array_of(experts.Recent)]
    samples: Matrix  # a ring
    sample_weights: Vector  # in the linear model; 0 for a row that had no proper prediction
    window: Window
    stored_at: Integers  # each point of the window's place in `samples`
    losses: Matrix  # of the prediction that was made for each point; NaN if there was none
    log_relevance: Vector  # each feature's log weight in the distances
    metric: Vector  # its exponential, over the feature's variance
    seasons: seasons.Seasons
    linear: linear.LinearModel
    network: network.Perceptron
    combiner: combiner.Combiner
    work_local: Vector  # the neighbours' mean sample
    work_places: Integers
    work_squares: Vector
    work_recent: Vector
    work_inputs: Matrix
    work_outputs: Vector

    on_row: ClassVar[Steps] = ON_ROW
    on_label: ClassVar[Steps] = ON_LABEL

    def __init__(self, n_features: int, n_outputs: int, sizes: Sizes, n_samples: int) -> None:
        d, m, sizes = n_features, n_outputs, checked_sizes(sizes)
        n_seasonal, p = _count_inputs(d, m, sizes)
        size, k = sizes["window"], sizes["neighbors"]
        check_memory(2 * (p + m) * p, f"estimator=None with {d:,} features and {m:,} outputs")
        if n_samples < size:
            raise ValueError(f"A window of {size} rows needs as many samples; got {n_samples}.")
        self.kept = Kept(sample=p + m, proposals=experts.N_EXPERTS, neighbors=k)

        self.state, self.outputs = StackState.zero(), experts.Recent.zeros(m)
        self.window = Window(size, d, True, max(size // 8, 1), p + 2 * m)
        self.samples, self.sample_weights = np.zeros((n_samples, p + m)), np.zeros(n_samples)
        self.stored_at, self.losses = np.zeros(size, np.int64), np.zeros((size, m))
        self.log_relevance, self.metric = np.zeros((2, d))
        self.seasons = seasons.Seasons(n_seasonal, sizes["seasonal_labels"], sizes["longest_cycle"])
        self.linear = linear.LinearModel(d, p, m)
        self.network = network.Perceptron(p, m, sizes["hidden"])
        self.combiner = combiner.Combiner(sizes["age_groups"])
        self.work_local, self.work_inputs = np.zeros(p + m), np.zeros((2, p + m))
        # The recent guess takes half as many neighbours.
        self.work_places = np.zeros((k + 1) // 2, np.int64)
        self.work_squares, self.work_recent = np.zeros((k + 1) // 2), np.zeros(size)
        self.work_outputs = np.zeros(m)

    @classmethod
    def of(cls, estimator: Any, n_features: int, n_outputs: int, sizes: Sizes) -> Self:
        """A new stage at these sizes."""
        width = _count_inputs(n_features, n_outputs, sizes)[1] + n_outputs
        n_samples = sizes["memory"] * FULL_MEMORY_WIDTH // max(width, FULL_MEMORY_WIDTH)
        return cls(n_features, n_outputs, dict(sizes), max(n_samples, sizes["window"]))

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        state = self.state
        return {
            "stored_at": (self.stored_at, 0, len(self.samples) - 1),
            "n_forgotten": (state.n_forgotten, 0, state.n_stored),
            "n_indexed": (state.n_indexed, state.n_stored, state.n_stored),
            "n_fitted": (self.linear.state.n_fitted, state.n_stored, state.n_stored),
        }


def _count_inputs(d: int, m: int, sizes: Sizes) -> tuple[int, int]:
    """The number of outputs that get seasonal inputs, and the number of all inputs."""
    n_seasonal = m if m <= sizes["most_seasonal_outputs"] else 0
    return n_seasonal, d + experts.N_LAGS * m + seasons.N_SEASONAL * n_seasonal
