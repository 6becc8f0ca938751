"""How often `monitor` raises an alarm on batches of 500 rows, with a model of known truth."""

import argparse

import numpy as np

from benchmarks.common import print_table
from skreject import monitor
from tests.known_truth import NOISES, KnownTruth, draw, with_share_refused

N_ROWS = 500


def alarms(rng, noise, n_fit, share):
    """One fit, and whether it raises an alarm: as trained, refusals doubled, errors 30% larger."""
    model = KnownTruth(share).fit(*draw(rng, n_fit, noise))
    # The hardest case: a target that the fit only just meets.
    model.set_params(max_rmse=float(model._promise().rmse[0]))
    X, y = draw(rng, N_ROWS, noise)
    doubled = with_share_refused(rng, model, 2 * share, N_ROWS)
    reports = monitor(model, X, y), monitor(model, doubled), monitor(model, X, 1.3 * y)
    return [not report.ok for report in reports]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    rng = np.random.default_rng(0)
    rows = [
        [
            noise,
            n_fit,
            share,
            *np.mean([alarms(rng, noise, n_fit, share) for _ in range(repeats)], 0),
        ]
        for noise in NOISES
        for n_fit, share in [(500, 0.2), (2000, 0.2), (2000, 0.1), (2000, 0.05)]
    ]
    header = ["noise", "fit rows", "refused", "false alarms", "refusals doubled", "errors × 1.3"]
    print_table("The share of batches with an alarm", header, rows)
