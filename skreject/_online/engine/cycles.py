"""Finds the cycle in the labels, and looks up what they were one or more cycles before.

The cycle is the first deep dip in the mean absolute difference between labels a lag apart, as in
"YIN, a fundamental frequency estimator for speech and music" (doi:10.1121/1.1458024). Seven such
cycles make a second one, which is the week if the first is the day.
"""

import numpy as np

from skreject._online.engine.compiler import Matrix, Vector, kernel
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import fill

# A day of minutes, and four weeks of quarters of an hour with room to spare. The second is a power
# of two, so that a mask finds a row's place.
LONGEST_CYCLE = 1500
HISTORY = 4096
# The cycle is chosen anew after this many labels, from about the latest HISTORY of them.
REVIEW = 64
# For each of the two cycles, the last one and the mean of up to seven each give two inputs.
N_SEASONAL = 8


class Seasons(Struct):
    """The labels by the rows' clock, and the cycle in the first output."""

    cycle: int  # 0 while there is none
    n_labels: int
    history: Matrix  # (n_outputs, HISTORY), newest first, and NaN where there is no label
    totals: Vector  # of the absolute differences, by lag
    counts: Vector
    work: Vector

    def __init__(self, n_outputs: int) -> None:
        self.history = np.full((n_outputs, HISTORY), np.nan)
        self.totals, self.counts, self.work = (np.zeros(LONGEST_CYCLE + 1) for _ in range(3))

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        return {"cycle": (0, LONGEST_CYCLE)}


@kernel
def _place(clock: int) -> int:
    return -clock & (HISTORY - 1)


@kernel
def open_row(seasons: Seasons, clock: int) -> None:
    """Make room for a new row's label."""
    for j in range(len(seasons.history)):
        seasons.history[j, _place(clock)] = np.nan


@kernel
def _compare(label: float, earlier: Vector, totals: Vector, counts: Vector) -> None:
    for i in range(min(len(earlier), len(totals))):
        difference = abs(label - earlier[i])
        totals[i] += difference if difference >= 0 else 0.0
        counts[i] += 1.0 if difference >= 0 else 0.0


@kernel
def _depth_at_multiples(depth: Vector, lag: int, n_multiples: int) -> float:
    total = 0.0
    for k in range(1, n_multiples + 1):
        total += depth[k * lag]
    return total


@kernel
def _choose_cycle(seasons: Seasons) -> None:
    totals, counts, depth = seasons.totals, seasons.counts, seasons.work
    n, summed, deepest = 0, 0.0, 0.0
    for lag in range(1, LONGEST_CYCLE + 1):
        depth[lag] = 0.0
        if counts[lag] > 0:
            n += 1
            summed += totals[lag] / counts[lag]
            # How far this lag is under the mean of the shorter ones, less what chance could give.
            dip = 1 - totals[lag] / counts[lag] * n / summed - 3 / np.sqrt(counts[lag])
            depth[lag] = dip if dip > 0 else 0.0
            deepest = max(deepest, depth[lag])
        totals[lag] *= 1 - REVIEW / HISTORY
        counts[lag] *= 1 - REVIEW / HISTORY
    if deepest < 0.02:
        return
    first = 1
    while depth[first] < deepest / 2:
        first += 1
    # The dip is wide, and its multiples tell 24 from 23. The present cycle wins a near tie.
    last = min(first + first // 2, LONGEST_CYCLE)
    best, n_multiples = 0.0, min(7, LONGEST_CYCLE // last)
    present = seasons.cycle
    for lag in range(first, last + 1):
        total = _depth_at_multiples(depth, lag, n_multiples) * (1.02 if lag == present else 1.0)
        if total > best:
            best, seasons.cycle = total, lag


@kernel
def learn_seasons(seasons: Seasons, clock: int, y: Vector) -> None:
    """Write down the label of a row that is less than HISTORY rows old."""
    at, trace = _place(clock), seasons.history[0]
    seasons.n_labels += 1
    for j in range(len(y)):
        seasons.history[j, at] = y[j]
    # Once there are many labels, a third of them says as much.
    if seasons.n_labels < LONGEST_CYCLE or seasons.n_labels % 3 == 0:
        _compare(y[0], trace[at:], seasons.totals, seasons.counts)
        _compare(y[0], trace, seasons.totals[HISTORY - at :], seasons.counts[HISTORY - at :])
    if seasons.n_labels % REVIEW == 0:
        _choose_cycle(seasons)


@kernel
def seasonal_inputs(seasons: Seasons, clock: int, age: int, latest: Vector, out: Vector) -> None:
    """Compare the row, and the latest label `age` rows before, with the same pair in past cycles.

    The inputs are the step between that pair, and how far its first was from the latest label.
    """
    m = len(latest)
    fill(out, 0.0)
    for which in range(2 if seasons.cycle else 0):
        cycle = seasons.cycle * (7 if which else 1)
        first = (age + cycle - 1) // cycle
        for j in range(m):
            trace, at = seasons.history[j], 4 * which * m + j
            step = level = count = 0.0
            for k in range(first, min(first + 7, (HISTORY - age - 1) // cycle + 1)):
                then, before = (
                    trace[_place(clock - k * cycle)],
                    trace[_place(clock - age - k * cycle)],
                )
                if not np.isnan(then + before):
                    step, level, count = step + then - before, level + before - latest[j], count + 1
                    if count == 1:
                        out[at], out[at + m] = step, level
                    out[at + 2 * m], out[at + 3 * m] = step / count, level / count
