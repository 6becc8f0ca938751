"""The paper's Tables 1 to 3, beside the printed figures."""

from typing import NamedTuple

import numpy as np

from benchmarks.common import load_batch, print_table, split
from benchmarks.dar.method import (
    answered,
    dar,
    fit_model,
    fit_with_loss,
    heteroscedastic_loss,
    mse_loss,
)

RATES = (0.3, 0.6)
SMALL_LOSSES = np.geomspace(1e-6, 1e-4, 4)


class Printed(NamedTuple):
    alpha: float
    losses: np.ndarray
    rmse: tuple  # MSE, heteroscedastic, best and worst with abstention
    nll: tuple  # the last three of those
    refused: tuple  # the range over the loss targets, for each rate


# fmt: off
PRINTED = {
    "concrete": Printed(1, SMALL_LOSSES, (6.54, 12.63, 5.96, 7.30), (2.88, 2.32, 2.62),
                        ("20-35%", "40-45%")),
    "energy": Printed(1, np.geomspace(1e-4, 1e-2, 4), (1.04, 3.15, 0.85, 1.91), (1.04, 0.33, 0.86),
                      ("0%", "41-49%")),
    "naval": Printed(1, SMALL_LOSSES, (0.008, 0.003, 0.011, 0.013), (-5.02, -3.06, -2.96),
                     ("0%", "0%")),
    "power": Printed(1e8, np.geomspace(5.01e-5, 1e-4, 4), (4.33, 4.46, 4.39, 4.44),
                     (1.99, 1.99, 2.03), ("0%", "0%")),
    "protein": Printed(11, np.geomspace(1e-4, 1e-2, 3), (4.39, 4.76, 2.44, 2.97),
                       (1.96, 1.35, 1.51), ("59-70%", "62-78%")),
    "wine": Printed(1, SMALL_LOSSES, (0.63, 0.66, 0.64, 0.64), (0.11, 0.12, 0.24), ("0%", "0%")),
    "yacht": Printed(1, SMALL_LOSSES, (1.16, 3.99, 0.54, 0.69), (-0.02, 0.11, 0.27),
                     ("25-31%", "32-34%")),
}
# fmt: on
# The paper gives no learning rate for these runs. Each takes the first that does not diverge.
LEARNING_RATES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


def run(model, loss, X, X_test, y, y_test):
    for rate in LEARNING_RATES:
        model.set_params(learning_rate=rate)
        try:
            if loss is None:
                return answered(y_test, *fit_model(model, X, y, X_test))
            mean, std, abstain, _ = fit_with_loss(model, loss, X, y, X_test)
            return answered(y_test, mean, std, abstain & False)
        except ValueError as error:
            if "diverged" not in str(error):
                raise
    return np.nan, np.nan, np.nan


def one_split(name, data, seed):
    """Rows of RMSE, NLL and refused share: two baselines, then the paper's grid."""
    printed = PRINTED[name]
    model = dar(activation="relu", batch_size=1, max_epochs=40, n_folds=10, random_state=seed)
    model.set_params(hidden_layer_sizes=(100 if name == "protein" else 50,))
    rows = [run(model, loss, *data) for loss in (mse_loss, heteroscedastic_loss)]
    for rate in RATES:
        for loss in printed.losses:
            model.set_params(max_abstention=rate, max_normalized_mse=loss, alpha_init=printed.alpha)
            rows.append(run(model, None, *data))
    return rows


def tables(folder, repeats):
    first, second, third = [], [], []
    for name, printed in PRINTED.items():
        X, y = load_batch(folder, name)
        seeds = range(repeats * 3 if len(y) < 2000 else 1 if len(y) > 20_000 else repeats)
        rmse, nll, refused = np.nanmean([one_split(name, split(X, y, s), s) for s in seeds], 0).T

        def beside(found, expected):
            return [f"{a:.3g} ({b:g})" for a, b in zip(found, expected, strict=True)]

        extremes = [np.nanmin(rmse[2:]), np.nanmax(rmse[2:])]
        first.append([name, *beside([*rmse[:2], *extremes], printed.rmse)])
        extremes = [np.nanmin(nll[2:]), np.nanmax(nll[2:])]
        second.append([name, *beside([nll[1], *extremes], printed.nll)])
        ranges = [
            f"{shares.min():.0%} to {shares.max():.0%} ({expected})"
            for shares, expected in zip(refused[2:].reshape(2, -1), printed.refused, strict=True)
        ]
        third.append([name, *ranges])
    print_table("Table 1: RMSE (printed)", ["set", "MSE", "HET", "best", "worst"], first)
    print_table("Table 2: NLL (printed)", ["set", "HET", "best", "worst"], second)
    print_table("Table 3: refused (printed)", ["set", "asked 0.3", "asked 0.6"], third)
