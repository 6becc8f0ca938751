"""What each part of the batch estimators is worth: the error and the promises without it.

A part is switched off by a parameter, or by patching the name that holds it.
"""

import pickle
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from hashlib import sha256
from unittest.mock import patch

import numpy as np

from benchmarks.batch.measures import (
    ESTIMATORS,
    make_network,
    mean_gaps,
    on_shape,
    on_special_data,
    on_test_rows,
    splits_of,
)
from benchmarks.batch.shapes import SHAPES
from benchmarks.batch.table_data import MANY_LEVELS, TUNING, UNTOUCHED
from benchmarks.common import BATCH_SETS, make_parser, print_table
from skreject import AbstainingRegressor
from skreject._batch import abstaining, pipeline, selective
from skreject._batch.blend import fitting as blend
from skreject._batch.calibration import rule, thresholds
from skreject._batch.columns import scaling, target_encoding
from skreject._batch.learners import neighbors
from skreject._batch.learners.network import fitting, plan, training, variants
from skreject._batch.risk import signals, variance

SETS = {
    "tables": TUNING + UNTOUCHED,
    "many levels": list(MANY_LEVELS),
    "UCI": [name for name in BATCH_SETS if name != "protein"],
}


def after(owner, name, change):
    """Patch a function so that its result goes through `change`, with its arguments."""
    function = getattr(owner, name)
    return patch.object(owner, name, lambda *args: change(function(*args), *args))


@contextmanager
def parameters(**given):
    """Let every `AbstainingRegressor` fit with these."""
    fit = AbstainingRegressor.fit

    def fit_with(model, *args, **kwargs):
        return fit(model.set_params(**given), *args, **kwargs)

    with patch.object(AbstainingRegressor, "fit", fit_with):
        yield


@contextmanager
def without_effects(name):
    with ExitStack() as stack:
        for module in (abstaining, selective):
            if hasattr(module, name):
                stack.enter_context(patch.object(module, name, lambda *args: args[2]))
        yield


def without_variant(index):
    """The trial runs as ever, and this variant cannot win it."""
    unwanted = variants.VARIANTS[index]

    def lose(misfit, _, task, tried, rng):
        decay = variants._decay(unwanted, task)
        return misfit + 9 * np.array(
            [one == unwanted._replace(weight_decay=decay) for one in tried]
        )

    return after(variants, "_run_trial", lose)


def without_signals(*endings):
    def drop(scale, found, *args):
        kept = {name: size for name, size in found.items() if not name.endswith(endings)}
        return fit(kept, *args)

    fit = signals.SignalScale.fit
    return after(signals.SignalScale, "fit", drop)


def inverse_distance(found, stored, points, near, length, _):
    squares = np.sum((stored[near] - points[:, None]) ** 2, axis=2) + 1e-5 * length**2
    return squares**-1.5 / np.sum(squares**-1.5, axis=1, keepdims=True), *found[1:]


def no_floor(found, raw, squares, weight):
    level = np.log(np.average(squares * np.exp(-raw @ found[0]), weights=weight))
    return found[0], level, -np.inf


def no_indicators(scaler, encoder, *_):
    """Only columns of two categories keep theirs, and all others get their mean label."""
    n_levels = np.diff([*scaler.offsets, len(scaler.rank)]) - 1
    return replace(scaler, indicators=scaler.indicators[:, n_levels[scaler.indicators[0]] <= 2])


@contextmanager
def mean_labels_alone():
    with after(scaling.Scaler, "fit", no_indicators), patch.object(target_encoding, "RARE", 2):
        yield


PARTS = {
    "the trees": lambda: parameters(trees=False),
    "SOAP, against Adam": lambda: parameters(solver="adam"),
    "ten members on few rows, against five": lambda: after(
        plan, "size_for", lambda size, _: size._replace(n_members=5)
    ),
    "training length by the noise": lambda: patch.object(variants, "STEP_FACTORS", (1, 1)),
    "variant: plain": lambda: without_variant(0),
    "variant: whitened": lambda: without_variant(1),
    "variant: periodic": lambda: without_variant(2),
    "variant: periodic and whitened": lambda: without_variant(3),
    "indicators, against mean labels alone": mean_labels_alone,
    "mean labels of categories": lambda: patch.object(target_encoding, "RARE", 10**9),
    "the neighbours": lambda: patch.object(pipeline, "_add_neighbors", lambda *args: (args[3], {})),
    "the neighbours' share in the blend": lambda: patch.object(blend, "SMALLEST_GAIN", np.inf),
    "kriging, against inverse distances": lambda: after(neighbors, "krige", inverse_distance),
    "less weight for noisy rows": lambda: after(
        blend, "_precision", lambda found, *_: np.ones_like(found)
    ),
    "less weight where learners disagree": lambda: patch.object(blend, "FAR_APART", 1e30),
    "random effects": lambda: without_effects("add_random_effects"),
    "the variance of new values": lambda: without_effects("add_new_values"),
    "the risk's trees": lambda: patch.object(variance, "ROUNDS", 0),
    "the variance's floor": lambda: after(variance, "_calibrate", no_floor),
    "signal: leverage": lambda: without_signals("leverage"),
    "signal: the learners' disagreement": lambda: without_signals("gap"),
    "the view of held-out rows as new ones": lambda: patch.object(
        rule, "_match", lambda ranking, *_: ranking
    ),
    "denser neighbours in that view": lambda: patch.object(
        pipeline, "with_denser", lambda found, _: found
    ),
    "exact ties in that view": lambda: patch.object(pipeline, "COMMON_ROWS", np.inf),
    "the bound's expected losses": lambda: after(
        thresholds._RunningMeans, "expected", lambda found, *_: 0 * np.array(found)
    ),
}


def remembered(function, key, memory):
    """Most parts leave the learners as they are, so each training is run once."""

    def run(*args):
        (rng,) = (arg for arg in args if isinstance(arg, np.random.Generator))
        digest = sha256(pickle.dumps((key(*args), rng.bit_generator.state))).digest()
        if digest not in memory:
            memory[digest] = pickle.dumps((function(*args), rng.bit_generator.state))
        result, rng.bit_generator.state = pickle.loads(memory[digest])
        return result

    return run


def with_each_part_off(measure, parts):
    """What `measure()` gives with all parts, and then without each."""
    memory = {}
    train = remembered(training.train, lambda p, task, v, _: (repr((p, v)), task.x, task.y), memory)
    trees = remembered(
        abstaining.fit_trees, lambda data, _: (data.y, data.target_encoding[1]), memory
    )
    with (
        patch.object(fitting, "train", train),
        patch.object(variants, "train", train),
        patch.object(abstaining, "fit_trees", trees),
    ):
        yield measure()
        for name in parts:
            with PARTS[name]():
                yield measure()


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    changes, gaps = {kind: [] for kind in SETS}, []
    for kind, names in SETS.items():
        for name in names:
            logs = []
            for seed, train, test in splits_of(args.data, name):

                def measure(seed=seed, train=train, test=test):
                    return on_test_rows(make_network(seed).fit(*train), *test)

                errors, found = zip(*with_each_part_off(measure, args.parts), strict=True)
                logs.append(np.log(errors[1:]) - np.log(errors[0]))
                gaps.append(found)
            changes[kind].append(np.mean(logs, axis=0))
    for estimator in ESTIMATORS:
        cases = [lambda n=n, e=estimator: on_shape(e, n)[0] for n in range(len(SHAPES) + 1)]
        cases += [lambda s=s, e=estimator: on_special_data(e, s) for s in range(3)]
        gaps += [list(with_each_part_off(case, args.parts)) for case in cases]

    with_all, *without = map(mean_gaps, zip(*gaps, strict=True))
    rows = []
    for i, (name, found) in enumerate(zip(args.parts, without, strict=True)):
        each = [np.array(changes[kind])[:, i] for kind in SETS]
        logs = [*map(np.mean, each), max(map(np.max, each))]
        worse = found - with_all
        promise = f"{worse.max():+.1f} ({worse.idxmax()})"
        rows.append([name, *(f"{np.expm1(value):+.1%}" for value in logs), promise])
    header = ["without", *(f"error, {kind}" for kind in SETS), "worst set", "worst promise, points"]
    print_table("What each part is worth", header, rows)
