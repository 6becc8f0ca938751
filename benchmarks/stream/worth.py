"""The errors and promises by which the parts of a stream are judged."""

import numpy as np

from benchmarks.common import geometric_mean
from benchmarks.stream.data import CHAOTIC, GAIT, START, chaotic_streams, load_stream, losses
from benchmarks.stream.real import START as REAL_START
from benchmarks.stream.real import STREAMS, load_frame
from benchmarks.stream.targets import TROUBLES, recover
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor

SHARE, MISS_RATE = 0.3, 0.1
HELD_OUT = ("steel_plant_energy", "air_quality", "gait_3", "gait_4")


def run(X, y, **parameters):
    return OnlineRejectingRegressor(**parameters).partial_fit_predict(X, y)


def answered_errors(y, said, start):
    return np.sqrt(losses(y, said.prediction))[start:][~said.abstain[start:]]


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))


def load_streams(folder, held_out=False):
    """The real streams that chose the design, or else those that did not, by name and delay."""
    streams = {(name, delay): load_frame(folder, name) for name in STREAMS for delay in (0, 24)}
    streams |= {(name, 0): load_stream(folder, name) for name in GAIT}
    return {key: data for key, data in streams.items() if (key[0] in HELD_OUT) == held_out}


def set_targets(streams):
    """For each stream of one output, the RMSE and the tolerance that refusing 30% reaches."""
    targets = {}
    for (name, delay), (X, y) in streams.items():
        if y.ndim == 1:
            errors = answered_errors(y, run(X, y, max_abstention=SHARE, delay=delay), REAL_START)
            targets[name, delay] = rms(errors), float(np.quantile(errors, 1 - MISS_RATE))
    return targets


def measure(streams, targets):
    """The answered RMSE of each stream, and each promise as a mean over streams, in percent."""
    errors, found = {}, {}

    def note(promise, share):
        found.setdefault(promise, []).append(100 * share)

    for (name, delay), (X, y) in streams.items():
        said = run(X, y, max_abstention=SHARE, delay=delay)
        errors[name, delay] = rms(answered_errors(y, said, REAL_START))
        note("share refused", said.abstain[REAL_START:].mean())
        note("90% interval", ((said.lower <= y) & (y <= said.upper))[REAL_START:].mean())
        note("two deviations", (abs(y - said.prediction) <= 2 * said.std)[REAL_START:].mean())
        if (name, delay) in targets:
            rmse, tolerance = targets[name, delay]
            said = run(X, y, max_rmse=rmse, delay=delay)
            note("RMSE over max_rmse", rms(answered_errors(y, said, REAL_START)) / rmse)
            note("refused for max_rmse", said.abstain[REAL_START:].mean())
            said = run(X, y, tolerance=tolerance, max_miss_rate=MISS_RATE, delay=delay)
            note("miss rate", np.mean(answered_errors(y, said, REAL_START) > tolerance))
            note("refused for the miss rate", said.abstain[REAL_START:].mean())
    return errors, {promise: float(np.mean(shares)) for promise, shares in found.items()}


def chaotic_error():
    """The geometric mean of the answered rows' mean error.

    An RMSE would go by whether the two rows at the switches happen to be answered.
    """
    errors = [
        answered_errors(y, run(X, y, max_abstention=SHARE), START).mean()
        for name in CHAOTIC
        for X, y in chaotic_streams(name, n_seeds=4)
    ]
    return geometric_mean(errors)


def recovery_error():
    """The geometric mean of the answered RMSE after each kind of trouble."""
    errors = [recover(trouble, seed, at=3000)[0] for trouble in TROUBLES for seed in range(2)]
    return geometric_mean(errors)


def knn_error(streams):
    """The geometric mean of the answered RMSE around the plain kNN."""
    parameters = {"estimator": WindowedKNeighborsRegressor(), "max_abstention": SHARE}
    errors = [
        rms(answered_errors(y, run(X, y, **parameters), REAL_START))
        for (_, delay), (X, y) in streams.items()
        if delay == 0
    ]
    return geometric_mean(errors)


def gaps_error(streams):
    """The same for the default model, on 6,000 rows with gaps.

    A fifth of the features are missing, and the labels of 24 rows come together, for a random half.
    """
    errors = []
    for (_, delay), (X, y) in streams.items():
        if delay == 0 and y.ndim == 1:
            rng = np.random.default_rng(0)
            rows = X[:6000].mask(rng.random(X[:6000].shape) < 0.2).to_dict("records")
            model, answered = OnlineRejectingRegressor(max_abstention=SHARE), []
            for start in range(0, len(rows), 24):
                said = model.decide(rows[start : start + 24])
                if start >= REAL_START:
                    answered += list((y[said.row_id] - said.prediction)[~said.abstain])
                measured = np.sort(rng.permutation(said.row_id)[:12])
                model.learn(measured, y[measured])
            errors.append(rms(np.array(answered)))
    return geometric_mean(errors)
