"""Five real streams as raw frames, beside a refitted LightGBM: error, targets, intervals, time."""

import time

import numpy as np
import pandas as pd

from benchmarks.common import geometric_mean, make_parser, print_table
from benchmarks.stream.refitted import refitted_lightgbm, rmse_in_hindsight
from skreject import OnlineRejectingRegressor

# Each stream's rows per day, which only the peer is told. The last two played no part in tuning.
STREAMS = {
    "victoria_electricity": 48,
    "sulfur_recovery": 0,
    "bike_sharing": 24,
    "steel_plant_energy": 96,
    "air_quality": 24,
}
N_ROWS, START, SHARE = 12_000, 2000, 0.3
LEVELS = (0.5, 0.9, 0.99)


def load_frame(folder, name):
    frame = pd.read_csv(folder / "streams" / f"{name}.csv.gz", nrows=N_ROWS)
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)


def run(X, y, delay, **targets):
    """The scored rows' errors and which of them were answered."""
    said = OnlineRejectingRegressor(delay=delay, **targets).partial_fit_predict(X, y)
    return np.abs(y - said.prediction)[START:], ~said.abstain[START:]


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))


def against_peer(X, y, delay, rows_per_day):
    start = time.process_time()
    prediction, risk = refitted_lightgbm(X, y, delay, rows_per_day, START)
    middle = time.process_time()
    errors, answered = run(X, y, delay, max_abstention=SHARE)
    speed = (middle - start) / (time.process_time() - middle)
    peer = rmse_in_hindsight((y - prediction)[START:] ** 2, risk[START:], SHARE)
    ours = rms(errors[answered])
    return [peer, ours, ours / peer, 100 * (1 - answered.mean()), speed]


def error_targets(X, y, delay):
    """Ask for what refusing 30% reaches: its RMSE, and then its share of misses."""
    errors, answered = run(X, y, delay, max_abstention=SHARE)
    rmse, tolerance = rms(errors[answered]), float(np.quantile(errors[answered], 0.9))
    errors, answered = run(X, y, delay, max_rmse=rmse)
    found = [rms(errors[answered]) / rmse, 100 * (1 - answered.mean())]
    errors, answered = run(X, y, delay, tolerance=tolerance, max_miss_rate=0.1)
    return [*found, 100 * np.mean(errors[answered] > tolerance), 100 * (1 - answered.mean())]


def coverage(X, y, delay):
    """The percent of labels inside the interval at each level, on answered and on refused rows."""
    model = OnlineRejectingRegressor(max_abstention=SHARE, delay=delay).fit(X[:START], y[:START])
    inside, refused = [], []
    for row, label in zip(X[START:].to_dict("records"), y[START:], strict=True):
        ends = [model.predict_interval(row, level) for level in LEVELS]
        inside.append([lower[0] <= label <= upper[0] for lower, upper in ends])
        refused.append(model.partial_fit_predict(row, label).abstain[0])
    inside, refused = 100 * np.array(inside), np.array(refused)
    return [*inside[~refused].mean(axis=0), *inside[refused].mean(axis=0)]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--short", action="store_true", help="leave out the peer")
    arguments = parser.parse_args()
    runs = [(n, d, *load_frame(arguments.data, n)) for n in STREAMS for d in (0, 24)]
    # The first call of a process loads the kernels.
    OnlineRejectingRegressor().fit([[0]], [0])

    if not arguments.short:
        rows = [[n, d, *against_peer(X, y, d, STREAMS[n])] for n, d, X, y in runs]
        means = [geometric_mean(row[i] for row in rows) for i in (4, 6)]
        rows.append(["geometric mean", "", "", "", means[0], "", means[1]])
        header = ["stream", "delay", "LightGBM", "skreject", "ratio", "% refused", "times as fast"]
        print_table("The RMSE of the answered rows", header, rows)

    levels = [f"{kind}, {level:.0%}" for kind in ("answered", "refused") for level in LEVELS]
    targets = ["RMSE over max_rmse", "% refused", "% missed, for 10%", "% refused"]
    for title, header, measure in (
        ("Targets for the error", targets, error_targets),
        ("Percent of labels inside the interval", levels, coverage),
    ):
        rows = [[n, d, *measure(X, y, d)] for n, d, X, y in runs]
        rows.append(["mean", "", *np.mean([row[2:] for row in rows], axis=0)])
        print_table(title, ["stream", "delay", *header], rows)
