"""The batch estimators beside those of an earlier release: errors, promises and time, in one run.

Each release runs in a process of its own, and the two take turns.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.batch.table_data import table_parser
from benchmarks.common import cpu_timed, geometric_mean, print_table

MANY_ROWS = 50_000

# skreject is imported within the jobs, once a worker knows which checkout to take it from.


def use_checkout(path):
    sys.path.insert(0, str(path))


def add_checkout(parser):
    parser.add_argument("earlier", type=Path, help="a checkout of the earlier release")
    return parser


def checkouts(args):
    """The earlier release's, and this one."""
    return args.earlier.resolve(), Path(__file__).resolve().parents[1]


def worker_for(checkout):
    return ProcessPoolExecutor(1, get_context("spawn"), use_checkout, (checkout,))


def table_job(folder, name, repeats):
    """The mean error, the promises' gaps, and the least seconds of a fit and of scoring."""
    from benchmarks.batch.measures import make_network, on_test_rows, splits_of

    errors, gaps = [], []
    for seed, train, (X, y) in splits_of(folder, name):
        model = make_network(seed).fit(*train)
        error, found = on_test_rows(model, X, y)
        errors.append(error)
        gaps.append(found)
    many = X.iloc[np.arange(MANY_ROWS) % len(X)]
    model.score_samples(many)
    fit = min(cpu_timed(model.fit, *train)[1] for _ in range(repeats))
    scoring = min(cpu_timed(model.score_samples, many)[1] for _ in range(repeats))
    return np.mean(errors), gaps, fit, scoring


def pair_job(folder, name, repeats):
    from benchmarks.batch.measures import splits_of
    from benchmarks.batch.table_peers import LightGBMPair, for_peers

    *_, (seed, (X, y), _) = splits_of(folder, name)
    return min(cpu_timed(LightGBMPair(seed).fit, for_peers(X), y)[1] for _ in range(repeats))


def shapes_job(seed):
    from benchmarks.batch.measures import CASES, ESTIMATORS, on_shape

    return [on_shape(name, number, seed) for name in ESTIMATORS for number in range(len(CASES))]


def main():
    from benchmarks.batch.measures import mean_gaps

    parser = add_checkout(table_parser(__doc__))
    parser.add_argument("--repeats", type=int, default=2, help="of each timing")
    parser.add_argument("--shapes", action="store_true", help="add the cases of batch-promises")
    args = parser.parse_args()
    pools = [worker_for(path) for path in checkouts(args)]
    rows, gaps = [], ([], [])
    for name in args.sets:
        job = args.data, name, args.repeats
        old, new = (pool.submit(table_job, *job).result() for pool in pools)
        pair = pools[1].submit(pair_job, *job).result()
        for own, result in zip(gaps, (old, new), strict=True):
            own += result[1]
        fits = [old[2], new[2], old[2] / pair, new[2] / pair]
        rows.append([name, new[0] / old[0], *fits, old[3], new[3], old[3] / new[3]])
    rows.append(["mean", *map(geometric_mean, np.transpose([row[1:] for row in rows]))])
    rows = [[name, f"{ratio:.3f}", *rest] for name, ratio, *rest in rows]
    header = ["table", "error, now over then", "fit then, s", "now", "over the pair's, then", "now"]
    print_table("Tables", [*header, "50,000 rows then, s", "now", "times as fast"], rows)

    for own, pool, when in zip(gaps, pools, ("then", "now"), strict=True) if args.shapes else ():
        found, broken, cells = zip(*pool.submit(shapes_job, 0).result(), strict=True)
        own += found
        print(f"\n{sum(broken)} of {sum(cells)} cells break {when}.")
    for pool in pools:
        pool.shutdown()
    then, now = map(mean_gaps, gaps)
    rows = [[name, f"{then[name]:.1f}", f"{now[name]:.1f}"] for name in then.index]
    print_table("The mean distance from each promise, in points", ["promise", "then", "now"], rows)
