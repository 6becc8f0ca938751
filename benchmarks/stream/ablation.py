"""What each part of the stream is worth: the errors and promises without it.

A part is switched off from outside, by changing the steps of a stage. The package has no switches.
"""

import os
import tempfile
from contextlib import ExitStack
from types import FunctionType
from unittest.mock import patch

import numpy as np

from benchmarks.common import geometric_mean, make_parser, print_table
from benchmarks.stream import worth

# What a target costs in refusals is no promise.
PROMISES = ["share refused", "90% interval", "two deviations", "RMSE over max_rmse", "miss rate"]
OTHER_ERRORS = ["chaotic", "recovery", "kNN", "gaps"]
EXPERTS = {
    "SLOPE": "the slope on the features",
    "NEAREST": "the nearest neighbour",
    "LAGGED_LINE": "the linear model",
    "LAGGED_SLOPE": "its slope from the neighbours",
    "STEP": "the step from the latest label",
    "LAST_ERROR": "the last error",
    "MEAN_ERROR": "the mean error",
    "RECENT_GUESS": "the recent neighbours",
    "NETWORK": "the network",
}


def named(function, name):
    """numba caches a step by its name."""
    function.__code__ = function.__code__.replace(co_name=f"{function.__name__}_{name}")
    return function


def nothing(stage, rows, slot):
    pass


def without_expert(place):
    def silence(model, rows, slot):
        for j in range(rows.y.shape[1]):
            rows.proposals[slot, j, place] = 0.0

    return named(silence, place)


def without_signal(place):
    def mute(model, rows, slot):
        for g in range(len(model.groups)):
            rows.work_signal_vectors[slot, g, place] = 0.0

    return named(mute, place)


def no_rare_feature(model, rows, slot):
    rows.info[slot].rare_feature = -1


def replaced(stage, old, *new):
    """A patch that puts other steps in the place of one."""
    attribute = "on_row" if old in stage.on_row else "on_label"
    steps = getattr(stage, attribute)
    at = steps.index(old)
    return patch.object(stage, attribute, (*steps[:at], *new, *steps[at + 1 :]))


def retuned(step, **constants):
    """A copy of a step that sees other values for some of its module's constants."""
    assert constants.keys() <= set(step.__code__.co_names)
    return named(FunctionType(step.__code__, step.__globals__ | constants), "_".join(constants))


def parts():
    """The patches that switch off each part."""
    from skreject._online.engine.decider.controller import add_losses
    from skreject._online.engine.decider.decider import Decider
    from skreject._online.engine.guard import restart
    from skreject._online.engine.guard.stage import Guard
    from skreject._online.engine.regressors.stack import experts, neighbors, network, seasons
    from skreject._online.engine.regressors.stack.combiner import combine
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor as Stack
    from skreject._online.engine.risk import model, signals
    from skreject._online.engine.sizes import SIZES

    near, judge, errors = retuned(combine, FAR=1e150), model._judge, model.ErrorModel
    found = {}
    for name, description in EXPERTS.items():
        silence, then = (
            without_expert(getattr(experts, name)),
            near if name == "NETWORK" else combine,
        )
        found[f"expert: {description}"] = replaced(Stack, combine, silence, then)
    found |= {
        "the network for far rows": replaced(Stack, combine, near),
        "replaying recent rows more": replaced(
            Stack, network.learn, retuned(network.learn, RECENCY=1.0)
        ),
        "the learned metric": replaced(Stack, neighbors.learn_relevance, nothing),
        "cycles": replaced(Stack, seasons.learn, nothing),
    }
    for place, name in list(enumerate(signals.WEIGHTS))[1:]:
        found[f"signal: {name}"] = replaced(errors, judge, without_signal(place), judge)
    return found | {
        "refusing rare features": replaced(errors, judge, no_rare_feature, judge),
        "steering the deviation": replaced(
            errors, model._learn, retuned(model._learn, STEERING=0.0)
        ),
        "the restart": replaced(
            Guard, restart.detect_change, retuned(restart.detect_change, THRESHOLD=np.inf)
        ),
        "its evidence within the range": replaced(Guard, restart.add_gain, nothing),
        "the ranks of the latest risks": patch.dict(SIZES, latest_ranked=SIZES["ranked"]),
        "the floor for a target out of reach": replaced(
            Decider, add_losses, retuned(add_losses, REVIEW=2**60)
        ),
    }


def measure(streams, targets):
    from skreject._online.engine import pipeline

    pipeline._compile.cache_clear()
    errors, promises = worth.measure(streams, targets)
    others = worth.chaotic_error(), worth.recovery_error()
    others += worth.knn_error(streams), worth.gaps_error(streams)
    return np.array([geometric_mean(errors.values()), *others]), promises


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--held-out", action="store_true", help="on the streams that chose nothing")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        # The changed steps stay out of the package's own cache. numba reads this when imported.
        os.environ["NUMBA_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        streams = worth.load_streams(arguments.data, arguments.held_out)
        targets = worth.set_targets(streams)
        (errors, promises), rows = measure(streams, targets), []
        for name, switch in parts().items():
            with switch:
                own_errors, own_promises = measure(streams, targets)
            changes = {key: own_promises[key] - promises[key] for key in PROMISES}
            largest = max(changes, key=lambda key: abs(changes[key]))
            real, *others = (f"{change:+.1f}" for change in 100 * (own_errors / errors - 1))
            rows.append([name, real, f"{changes[largest]:+.1f} ({largest})", *others])
    header = ["part", "real streams", "largest change of a promise, points", *OTHER_ERRORS]
    print_table("The percent change of the answered rows' error without each part", header, rows)
