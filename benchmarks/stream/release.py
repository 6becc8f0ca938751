"""The stream estimator beside that of an earlier release: errors, promises and time, in one run.

Each release runs in a process of its own, and the two take turns.
"""

import numpy as np

from benchmarks.common import geometric_mean, make_parser, print_table
from benchmarks.release import add_checkout, checkouts, worker_for

# skreject is imported within the jobs, once a worker knows which checkout to take it from.


def targets_job(folder, held_out):
    from benchmarks.stream import worth

    return worth.set_targets(worth.load_streams(folder, held_out))


def worth_job(folder, held_out, targets):
    from benchmarks.stream import worth

    return worth.measure(worth.load_streams(folder, held_out), targets)


def loop_job(folder):
    """For each stream, the µs per row of the live loop, and of river's."""
    from benchmarks.stream import speed
    from benchmarks.stream.peers import as_dicts, page_hinkley_loop, river_knn

    return {
        name: (
            speed.per_row(speed.row_by_row, speed.default(), X, y),
            speed.per_row(page_hinkley_loop, river_knn(), as_dicts(X), y.tolist(), n=1000),
        )
        for name, (X, y) in speed.narrow_and_wide(folder).items()
    }


def compare_worth(workers, folder, held_out):
    # Both releases get the same targets: what the earlier one reaches with 30% refused.
    job = folder, held_out, workers[0].submit(targets_job, folder, held_out).result()
    (old, then), (new, now) = (worker.submit(worth_job, *job).result() for worker in workers)
    ratios = {f"{name}, delay {delay}": new[name, delay] / old[name, delay] for name, delay in old}
    ratios["mean"] = geometric_mean(ratios.values())
    title = "Streams that chose nothing" if held_out else "Streams that chose the design"
    rows = [[name, f"{ratio:.3f}"] for name, ratio in ratios.items()]
    print_table(title, ["stream", "error, now over then"], rows)
    rows = [[name, f"{then[name]:.1f}", f"{now[name]:.1f}"] for name in then]
    print_table("Their promises, in percent", ["promise", "then", "now"], rows)


def main():
    from benchmarks.stream.speed import first_calls

    parser = add_checkout(make_parser(__doc__))
    args = parser.parse_args()
    workers = [worker_for(path) for path in checkouts(args)]
    for held_out in (False, True):
        compare_worth(workers, args.data, held_out)

    turns = [[worker.submit(loop_job, args.data).result() for worker in workers] for _ in range(2)]
    for worker in workers:
        worker.shutdown()
    rows = []
    for name in turns[0][0]:
        (old, peer), (new, same_peer) = np.min([[one[name] for one in turn] for turn in turns], 0)
        peer = min(peer, same_peer)
        rows.append([name, peer, old, new, peer / old, peer / new])
    header = ["stream", "river, µs", "then", "now", "times river, then", "now"]
    print_table("The live loop", header, rows)
    rows = [
        [when, *first_calls(path)]
        for when, path in zip(("then", "now"), checkouts(args), strict=True)
    ]
    print_table("The first call, seconds", ["release", "compiling", "from the cache"], rows)
