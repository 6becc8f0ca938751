"""Every promise against every awkward shape of data, for both estimators. Prints what breaks.

Each model is fitted once per shape, and `calibrate` tries the targets. A figure breaks if it is
further from its promise than the stated slack plus three standard errors. Those count the training
rows and the new rows, each by the number of independent rows that they are worth, and take the
spread of a row's figure from the new rows. By chance alone, about one cell in 400 would break.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from lightgbm import LGBMRegressor

from benchmarks.batch.shapes import CASES, SHAPES, draw, draw_training, move_far
from benchmarks.common import print_table
from skreject import AbstainingRegressor, SelectiveRegressor, UnmetTargetWarning, assess, calibrate

ESTIMATORS = {
    "network": lambda seed: AbstainingRegressor(random_state=seed),
    "wrapper": lambda seed: SelectiveRegressor(
        LGBMRegressor(n_estimators=60, num_leaves=15, min_child_samples=5, n_jobs=1, verbose=-1),
        random_state=seed,
    ),
}
NO_TARGETS = dict.fromkeys(["max_abstention", "max_rmse", "tolerance", "max_miss_rate"])
N_NEW = 6000
STANDARD_ERRORS = 3


class Cell(NamedTuple):
    """A measured figure, and the range in which it keeps its promise."""

    promise: str
    found: float
    low: float
    high: float

    @property
    def broken(self):
        return not self.low <= self.found <= self.high


def check_promises(model, shapes, rng):
    """Fit on one shape, and give a cell for each promise that the model makes."""
    train, new = draw_training(shapes, rng), draw(shapes, N_NEW, rng)
    model.fit(train.X, train.y, groups=train.groups)
    # The standard error of a mean over all rows whose deviation is 1, times the allowed number.
    sampling = STANDARD_ERRORS * np.sqrt(1 / train.n_independent + 1 / new.n_independent)

    def aim(X=new.X, level=0.9, **targets):
        with warnings.catch_warnings(action="ignore", category=UnmetTargetWarning):
            return assess(calibrate(model.set_params(**NO_TARGETS | targets)), X, level)

    def share(promise, found, asked):
        room = 0.02 + sampling * np.sqrt(asked * (1 - asked))
        return Cell(promise, found.mean(), asked - room, asked + room)

    def room_of_root(squares, answered):
        """The allowance for the root of a mean of the `answered` squares, as a factor."""
        squares = squares[answered]
        return np.sqrt(1 + sampling * squares.std() / squares.mean() / np.sqrt(answered.mean()))

    for asked in (0.05, 0.3):
        said = aim(max_abstention=asked)
        yield share(f"{asked:.0%} refused", said.abstain, asked)
    errors, answered = new.y - said.prediction, ~said.abstain
    ratio = np.sqrt(np.mean(errors[answered] ** 2) / np.mean(said.std[answered] ** 2))
    room = 1.15 * room_of_root(errors**2, answered)
    yield Cell("answered RMSE over std", ratio, 1 / room, room)
    room = 0.02 + sampling
    yield Cell("mean error over RMSE", errors.mean() / np.sqrt(np.mean(errors**2)), -room, room)
    for level in (0.5, 0.9, 0.99):
        said = aim(level=level)
        inside = (said.lower <= new.y) & (new.y <= said.upper)
        yield share(f"{level:.0%} interval", inside, level)

    # An error target is only a promise where the model says that it is met.
    for factor in (0.6, 0.8, 1.0):
        limit = factor * np.sqrt(np.mean(errors**2))
        answered = ~aim(max_rmse=limit).abstain
        if model.targets_met_:
            found = np.sqrt(np.mean(errors[answered] ** 2)) / limit
            room = 1.05 * room_of_root(errors**2, answered)
            yield Cell(f"RMSE over max_rmse, at {factor} of all rows'", found, 0, room)
    tolerance = np.quantile(np.abs(errors), 0.75)
    for rate in (0.1, 0.2):
        answered = ~aim(tolerance=tolerance, max_miss_rate=rate).abstain
        if model.targets_met_:
            room = 0.015 + sampling * np.sqrt(rate * (1 - rate) / answered.mean())
            found = np.mean(np.abs(errors[answered]) > tolerance)
            yield Cell(f"{rate:.0%} miss rate", found, 0, rate + room)

    # A far row may be answered if its deviation is wide enough, as where the labels are all noise.
    said = aim(move_far(shapes, new.X[:: N_NEW // 300], rng), max_abstention=0.1)
    sure = said.std < np.std(train.y) / 2
    yield Cell("far rows answered with half the labels' std", np.mean(sure & ~said.abstain), 0, 0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, help="only the cases with these")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_table("The shapes", ["shape", "means"], SHAPES.items())
    cells = []
    for number, shapes in enumerate(CASES):
        for name in arguments.estimators if set(arguments.shapes or ()) <= set(shapes) else ():
            model = ESTIMATORS[name](arguments.seed)
            found = check_promises(model, shapes, np.random.default_rng([arguments.seed, number]))
            cells += [(name, " + ".join(shapes) or "plain", cell) for cell in found]
    broken = [[name, shapes, *cell] for name, shapes, cell in cells if cell.broken]
    print_table(
        f"{len(broken)} of {len(cells)} cells break",
        ["estimator", "shape", "promise", "found", "lowest allowed", "highest allowed"],
        broken,
    )
