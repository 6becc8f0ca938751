"""How well the targets hold on streams: rates, RMSE, deviations, scarce labels and smoothing."""

import numpy as np

from benchmarks.common import make_parser, print_table
from benchmarks.stream.data import (
    CHAOTIC,
    GAIT,
    REAL,
    REJECTORS,
    START,
    chaotic_streams,
    load_stream,
    losses,
    summary,
    worst_stretch,
)
from skreject import OnlineRejectingRegressor, prequential, sweep_rejectors


def run(X, y, **parameters):
    said = prequential(OnlineRejectingRegressor(**parameters), X, y)
    return *summary(y, said.prediction, said.abstain), 100 * np.diff(said.abstain[START:]).mean()


def rates(streams):
    """The worst miss over all streams and targets, in points."""
    worst = np.zeros((len(REJECTORS), 3))
    for X, y in streams:
        for share in (0.1, 0.3, 0.5):
            model = OnlineRejectingRegressor(max_abstention=share)
            for i, abstain in enumerate(sweep_rejectors(model, X, y, REJECTORS)["score"] < 0):
                misses = [100 * abs(abstain[start:].mean() - share) for start in (16, START)]
                worst[i] = np.maximum(worst[i], [*misses, worst_stretch(abstain, share)])
    header = ["rejector", "after the warm-up", "after row 1,000", "any 2,000 rows"]
    rows = [[name, *row] for name, row in zip(REJECTORS, worst.tolist(), strict=True)]
    print_table("Worst miss of max_abstention = 0.1, 0.3 and 0.5, in points", header, rows)


def rmse(streams):
    rows = []
    for name, (X, y) in streams.items():
        everything = run(X, y)[0]
        rows.append([name])
        for factor in (0.9, 0.75, 0.6):
            _, reached, share, _ = run(X, y, max_rmse=factor * everything)
            rows[-1].append(f"{reached / (factor * everything):.2f} at {share:.0%}")
    header = ["stream", "0.9 of the RMSE of all rows", "0.75", "0.6"]
    print_table("Answered RMSE over max_rmse, at the share refused", header, rows)


def within_two_std(X, y):
    said = prequential(OnlineRejectingRegressor(max_abstention=0.3), X, y)
    inside = np.abs(said.prediction - y) <= 2 * said.std
    return 100 * float(inside[START:][~said.abstain[START:]].mean())


def scarce(X, y, chance):
    """The answered RMSE and the rate when, after the first rows, a label comes by this chance."""
    model = OnlineRejectingRegressor(max_abstention=0.3)
    parts = [model.partial_fit_predict(X[:START], y[:START])]
    comes = np.random.default_rng(0).random(len(y)) < chance
    for t in range(START, len(y)):
        parts.append(model.decide(X[t : t + 1]))
        if comes[t]:
            model.learn(t, y[t])
    prediction, _, abstain, _ = map(np.concatenate, zip(*parts, strict=True))
    _, answered, share = summary(y, prediction, abstain)
    return f"{answered:.3g} at {share:.1%}"


def outages(X, y):
    """Air quality loses its eight sensors together, and keeps only the weekday and the hour."""
    said = prequential(OnlineRejectingRegressor(max_abstention=0.3), X, y)
    dark = np.isnan(X).any(axis=1)
    after = (np.convolve(dark, np.ones(25))[: len(y)] > 0) & ~dark
    loss, rows = losses(y, said.prediction), []
    for name, kind in (("outage", dark), ("the day after", after), ("other", ~dark & ~after)):
        kind[:START] = False
        answered = np.sqrt(loss[kind & ~said.abstain].mean())
        rows.append(
            [name, kind.sum(), said.abstain[kind].mean(), np.sqrt(loss[kind].mean()), answered]
        )
    header = ["rows", "number", "refused", "RMSE", "answered RMSE"]
    print_table("air_quality, max_abstention=0.3", header, rows)


def smoothing(folder):
    rows = []
    for name in GAIT:
        X, y = load_stream(folder, name, horizon=7)
        for half_life in (0, 10, 60):
            rows.append(
                [name, half_life, *run(X, y, max_abstention=0.3, delay=6, smoothing=half_life)]
            )
            rows[-1] += run(*load_stream(folder, name), max_abstention=0.3, smoothing=half_life)[1:]
    figures = ["answered", "refused", "flips per 100"]
    header = ["stream", "smoothing", "7 ahead: RMSE", *figures, "next row: answered", *figures[1:]]
    print_table("Smoothing, max_abstention=0.3", header, rows)


# Each trouble's length, which is 0 for a lasting one, and what it does to the rows from its start.
TROUBLES = {
    "none": (0, lambda X, y: None),
    "ten labels of -9999": (10, lambda X, y: y[:10].fill(-9999)),
    "300 labels of -9999": (300, lambda X, y: y[:300].fill(-9999)),
    "300 readings of -9999": (300, lambda X, y: X[:300, 0].fill(-9999)),
    "labels raised by 3": (0, lambda X, y: np.add(y, 3, out=y)),
    "labels raised by 100": (0, lambda X, y: np.add(y, 100, out=y)),
    "labels times 100": (0, lambda X, y: np.multiply(y, 100, out=y)),
    "labels times 0.01": (0, lambda X, y: np.multiply(y, 0.01, out=y)),
}


def recover(trouble, seed, at=6000):
    """The answered RMSE and percent refused in the 1,000 rows that start 500 after a trouble."""
    length, spoil = TROUBLES[trouble]
    rng, span = np.random.default_rng(seed), slice(at + length + 500, at + length + 1500)
    X = rng.uniform(size=(at + 2000, 3))
    clean = 3 * np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1 + 1.5 * X[:, 2] ** 2)
    spoil(X[at:], (y := clean.copy())[at:])
    said = prequential(OnlineRejectingRegressor(max_abstention=0.3), X, y)
    errors = (y - said.prediction)[span] * clean[span].std() / y[span].std()
    refused = said.abstain[span]
    # A stream that answers nothing has not recovered.
    rmse = np.inf if refused.all() else np.sqrt(np.mean(errors[~refused] ** 2))
    return rmse, 100 * refused.mean()


def recovery():
    rows = [
        [name, *np.mean([recover(name, seed) for seed in range(5)], axis=0)] for name in TROUBLES
    ]
    print_table("Recovery, in the first units", ["trouble", "answered RMSE", "% refused"], rows)


def main():
    folder = make_parser(__doc__).parse_args().data
    real = {name: load_stream(folder, name) for name in REAL}
    chaotic = {name: chaotic_streams(name) for name in CHAOTIC}
    rates([*real.values(), *(data for own in chaotic.values() for data in own)])
    streams = real | {name: own[0] for name, own in chaotic.items()}
    rmse(streams)
    rows = [
        [name, within_two_std(*data), *(scarce(*data, chance) for chance in (1, 0.1, 0))]
        for name, data in streams.items()
    ]
    header = ["stream", "% within 2 std", "every label", "one in ten", "none after row 1,000"]
    print_table("Deviations; and the answered RMSE at the share refused, for 30%", header, rows)
    outages(*real["air_quality"])
    smoothing(folder)
    recovery()
