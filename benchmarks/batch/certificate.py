"""How often the certificate is false, and how many rows it answers, on data of known truth.

Every draw has new calibration rows, and every 25th a newly trained model. The true miss rate of
its answers is computed from the noise's distribution on many more rows.
"""

import argparse
import warnings

import numpy as np
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

from benchmarks.common import print_table
from skreject import CertifiedRegressor, SelectiveRegressor, UnmetTargetWarning

TOLERANCE, RATE, CONFIDENCE = 1.0, 0.05, 0.9
TRAINING_ROWS, CALIBRATION_ROWS, POPULATION = 2000, (100, 300, 1500), 20_000
DRAWS_PER_MODEL = 25

# The noise, and the number of values that each feature takes.
KINDS = {
    "light tails": (stats.norm(), None),
    "heavy tails": (stats.t(2, scale=0.5), None),
    "tied": (stats.norm(), 3),
}


def draw_features(rng, n_rows, levels):
    if levels is None:
        return rng.uniform(size=(n_rows, 2))
    return rng.choice(np.linspace(0, 1, levels), (n_rows, 2))


def truth(X):
    """The mean, and the scale of the noise."""
    return X[:, 0], 0.1 + X[:, 1]


def most_answerable(chance, risk):
    """The largest share that a threshold on `risk` answers within the allowed miss rate."""
    _, group = np.unique(risk, return_inverse=True)
    rows, misses = np.bincount(group).cumsum(), np.bincount(group, chance).cumsum()
    return rows[misses <= RATE * rows].max(initial=0) / len(risk)


def run_model(noise, levels, seed):
    """For each calibration size, the outcomes of some draws around one fitted model."""
    rng = np.random.default_rng(seed)

    def draw(n_rows):
        X = draw_features(rng, n_rows, levels)
        mean, scale = truth(X)
        return X, mean + scale * noise.rvs(n_rows, random_state=rng)

    selective = SelectiveRegressor(Ridge(), random_state=seed).fit(*draw(TRAINING_ROWS))
    X = draw_features(rng, POPULATION, levels)
    mean, scale = truth(X)
    bias = selective.estimator_.predict(X) - mean
    risk = selective.threshold_ - selective.score_samples(X)
    chance = noise.sf((bias + TOLERANCE) / scale) + noise.cdf((bias - TOLERANCE) / scale)
    most = most_answerable(chance, risk)
    # An oracle knows the mean and the scale, and may answer part of a tie.
    ideal = most_answerable(np.sort(2 * noise.sf(TOLERANCE / scale)), np.arange(POPULATION))
    model = CertifiedRegressor(
        FrozenEstimator(selective), tolerance=TOLERANCE, max_miss_rate=RATE, confidence=CONFIDENCE
    )

    def outcome(n_rows):
        answered = risk <= model.fit(*draw(n_rows)).threshold_
        false = answered.any() and chance[answered].mean() > RATE
        return false, not model.targets_met_, answered.mean(), most, ideal

    return [[outcome(n_rows) for _ in range(DRAWS_PER_MODEL)] for n_rows in CALIBRATION_ROWS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not used: the data are generated")
    parser.add_argument("--models", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UnmetTargetWarning)
    rows = []
    for name, kind in KINDS.items():
        shares = np.mean([run_model(*kind, seed) for seed in range(args.models)], axis=(0, 2))
        rows += [[name, n, *100 * row] for n, row in zip(CALIBRATION_ROWS, shares, strict=True)]
    header = ["data", "calibration rows", "false", "nothing certified", "answered"]
    header += ["most, this model", "most, oracle"]
    draws = args.models * DRAWS_PER_MODEL
    print_table(f"Percent, over {draws} draws; {1 - CONFIDENCE:.0%} may be false", header, rows)


if __name__ == "__main__":
    main()
