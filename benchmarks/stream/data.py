"""The benchmark streams, and how a run on one is scored."""

from pathlib import Path

import numpy as np
import pandas as pd

from skreject.datasets import make_chaotic_stream, make_next_step

GAIT = ["gait_1", "gait_2", "gait_3", "gait_4"]
REAL = [*GAIT, "air_quality", "bike_sharing"]
CHAOTIC = ["lorenz-roessler", "roessler-lorenz", "tinkerbell-duffing", "duffing-tinkerbell"]
REJECTORS = ["risk", "drift", "baseline", "loop_data", "loop_error"]

# Rows before this one are learned, but not scored.
START = 1000


def load_stream(folder, name, horizon=1):
    """A real stream. For gait the task is a later row, with each channel at unit variance."""
    frame = pd.read_csv(Path(folder) / "streams" / f"{name}.csv.gz")
    if name in GAIT:
        series = frame.drop(columns="activity").to_numpy(float)
        return make_next_step((series - series.mean(0)) / series.std(0), horizon=horizon)
    return np.ascontiguousarray(frame.iloc[:, :-1], float), frame.iloc[:, -1].to_numpy(float)


def chaotic_streams(name, n_seeds=10):
    """One chaotic stream from several starting points."""
    return [make_chaotic_stream(name, random_state=seed) for seed in range(n_seeds)]


def losses(y, prediction):
    """Each row's squared error, averaged over outputs."""
    return np.square(y - prediction).reshape(len(y), -1).mean(axis=1)


def summary(y, prediction, abstain):
    """The RMSE of all scored rows, that of the answered ones, and the share refused."""
    loss, abstain = losses(y, prediction)[START:], abstain[START:]
    return float(np.sqrt(loss.mean())), float(np.sqrt(loss[~abstain].mean())), float(abstain.mean())


def worst_stretch(abstain, share, length=2000):
    """How many points off `share` the refusals are over the worst stretch of scored rows."""
    count = np.cumsum(np.append(0, abstain[START:]))
    return float(100 * np.abs((count[length:] - count[:-length]) / length - share).max())
