"""The paper's experiments that end in figures: Hill, the sweep of targets, and α on protein."""

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.common import load_batch, print_table, split
from benchmarks.dar.method import answered, dar, fit_model, fit_with_loss, one_stage_loss
from skreject import AbstainingRegressor
from skreject.datasets import make_hill

HILL = {
    "hidden_layer_sizes": (200, 200),
    "activation": "elu",
    "batch_size": 12,
    "alpha_init": 0.1,
}


def draw_history(axes, history, label=None):
    for ax, name in zip(
        axes, ["validation_loss", "validation_error", "validation_abstention", "alpha"], strict=True
    ):
        ax.plot(history[name], label=label, linewidth=1)
        ax.set(xlabel="epoch", title=name.replace("_", " "))
    axes[-1].set_yscale("log")


def hill(folder):
    """Figures 2 to 6."""
    X, y, truth = make_hill(4500, return_truth=True, random_state=0)
    data, y_test, outlier = (X[:3375], y[:3375], X[3375:]), y[3375:], truth.outlier[3375:]
    targets = {"max_abstention": 0.33, "max_normalized_mse": 0.045, "random_state": 0}
    model = dar(**HILL, **targets, n_folds=4, learning_rate=1e-5, max_epochs=1000)
    ours = AbstainingRegressor(max_abstention=0.33, random_state=0)
    runs = {
        "one stage, loss (7)": ("0%", fit_with_loss(model, one_stage_loss, *data)),
        "two stages": ("30.4% and 31.5%", fit_model(model, *data)),
        "our defaults": ("", fit_model(ours, *data)),
    }
    figure, axes = plt.subplots(3, 5, figsize=(19, 10), layout="constrained")
    rows, x = [], X[3375:, 0]
    for (name, (printed, result)), row in zip(runs.items(), axes, strict=True):
        mean, std, abstain, history = result
        draw_history(row[:4], history)
        row[0].set_ylabel(name)
        row[4].vlines(x[~abstain], *(mean + [[-2], [2]] * std)[:, ~abstain], color="0.85", zorder=0)
        row[4].scatter(x, y_test, s=5, c=np.where(abstain, "tab:red", "tab:blue"))
        row[4].scatter(x[~abstain], mean[~abstain], s=4, c="orange", marker="x")
        row[4].set(xlabel="x1", title="test rows: refused in red, ±2 std in grey")
        held = np.mean((np.abs(y_test - mean) <= 2 * std)[~abstain])
        shares = [f"{share:.1%}" for share in (abstain.mean(), abstain[outlier].mean(), held)]
        rows.append([name, printed, *shares, answered(y_test, *result)[0], float(np.median(std))])
    figure.savefig(folder / "dar_hill.png", dpi=80)
    header = ["", "printed", "refused", "outliers refused", "within 2 std", "RMSE", "median std"]
    print_table(f"Hill ({outlier.mean():.1%} of test rows are outliers)", header, rows)


def sweep(folder, repeats):
    """Figures 7 to 9."""
    rates, losses = [0.25, 0.29, 0.33, 0.37, 0.41, 0.45], [0.03, 0.05, 0.07, 0.1, 0.12]
    X, y = make_hill(3000, random_state=0)
    results = np.zeros((repeats, len(rates), len(losses) + 1, 3))
    for seed, i, j in np.ndindex(results.shape[:3]):
        train, test = np.split(np.random.default_rng(seed).permutation(3000), [2250])
        model = AbstainingRegressor(max_abstention=rates[i], random_state=seed)
        if j < len(losses):
            model = dar(**HILL, n_folds=7, learning_rate=1e-4, max_epochs=200, random_state=seed)
            model.set_params(max_abstention=rates[i], max_normalized_mse=losses[j])
        results[seed, i, j] = answered(y[test], *fit_model(model, X[train], y[train], X[test]))
    means, columns = np.nanmean(results, axis=0), [*map(str, losses), "our defaults"]
    figure, axes = plt.subplots(1, 3, figsize=(16, 4), layout="constrained")
    for ax, values, title in zip(axes, means.T, ["RMSE", "NLL", "refused"], strict=True):
        figure.colorbar(ax.imshow(values.T, aspect="auto"))
        ax.set(title=title, xlabel="max_normalized_mse", ylabel="max_abstention")
        ax.set_xticks(range(len(columns)), columns)
        ax.set_yticks(range(len(rates)), rates)
    figure.savefig(folder / "dar_sweep.png", dpi=80)
    for title, column, form in [("share refused", 2, ".1%"), ("answered RMSE", 0, ".2f")]:
        rows = [
            [rate, *(format(v, form) for v in row[:, column])]
            for rate, row in zip(rates, means, strict=True)
        ]
        print_table(f"Sweep: the {title}, by rate and loss target", ["rate", *columns], rows)


def convergence(folder, data):
    """Figure 10."""
    X, _, y, _ = split(*load_batch(data, "protein"), 0)
    figure, axes = plt.subplots(1, 4, figsize=(16, 3.5), layout="constrained")
    rows = [["printed", 8.76, 15.18, "60.9%"]]
    common = {"max_abstention": 0.6, "max_normalized_mse": 0.01, "random_state": 0}
    for alpha in (1.1, 11.0, 110.0, 1100.0):
        model = dar(hidden_layer_sizes=(100,), activation="relu", batch_size=100, **common)
        model.set_params(alpha_init=alpha, max_epochs=1000, learning_rate=1e-4)
        history = model.fit(X, y).history_
        draw_history(axes, history, f"α₀ = {alpha:g}")
        rows.append([f"α₀ = {alpha:g}", *_settled(history, 50)])
    rows.append(["our defaults", *_settled(AbstainingRegressor(**common).fit(X, y).history_, 1)])
    axes[-1].legend()
    figure.savefig(folder / "dar_alpha.png", dpi=80)
    print_table("α on protein, at the end of training", ["", "α", "loss (5)", "refused"], rows)


def _settled(history, epochs):
    names = ["alpha", "validation_loss", "validation_abstention"]
    alpha, loss, refused = (history[name][-epochs:].mean() for name in names)
    return alpha, loss, f"{refused:.1%}"
