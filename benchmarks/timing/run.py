"""Time every public call: `python -m benchmarks timing [part of a call's name]`.

Times are CPU time on one thread. A warm time is the best of a few runs. A cold time is the first
call on the small input, unpickling included, in a process that has not yet used skreject.
"""

import argparse
import multiprocessing
import pickle
import subprocess
import sys
import time
import warnings

from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from benchmarks.timing.calls import CALLS
from skreject import UnmetTargetWarning

HEADER = ["call", "small, large", "cold", "small", "small frame", "large", "large frame", "10 ×"]
IMPORTS = [
    "sklearn",
    "sklearn.linear_model",
    "sklearn.compose, sklearn.ensemble, sklearn.model_selection",
    "skreject",
    "skreject, skreject.datasets, skreject.metrics, skreject.rejectors",
]


def seconds(call):
    with warnings.catch_warnings(action="ignore", category=UnmetTargetWarning):
        start = time.process_time()
        call()
        return time.process_time() - start


def warm(call):
    times = [seconds(call), seconds(call)]
    while sum(times[1:]) < 0.05:
        times.append(seconds(call))
    return min(times)


def open_and_call(stored):
    with threadpool_limits(1):
        return seconds(lambda: pickle.loads(stored)())


def import_seconds(modules):
    code = f"import time; t = time.process_time(); import {modules}; print(time.process_time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


def show(value):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if value >= 0.995 * size or unit == "µs":
            return f"{float(f'{value / size:.2g}'):g} {unit}"


def measure(name, call, pool):
    cold = pool.apply(open_and_call, [pickle.dumps(call.make(call.small, False))])
    times = {
        (n_rows, frame): warm(call.make(n_rows, frame))
        for n_rows in (call.small, call.large)
        for frame in (False, True)
        if call.takes_frames or not frame
    }
    growth = warm(call.make(10 * call.large, False)) / times[call.large, False]
    cells = [times.get((n, frame)) for n in (call.small, call.large) for frame in (False, True)]
    shown = ["" if value is None else show(value) for value in (cold, *cells)]
    return [f"`{name}`", f"{call.small:,}; {call.large:,}", *shown, f"{growth:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="time the calls with this in the name")
    only = parser.parse_args().only
    if only in "import":
        rows = ([f"`import {modules}`", show(import_seconds(modules))] for modules in IMPORTS)
        print_table("Imports", ["statement", "time"], rows)

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.common", "benchmarks.timing.calls"])
    with context.Pool(1, maxtasksperchild=1) as pool, threadpool_limits(1):
        for title, calls in CALLS.items():
            rows = [measure(name, call, pool) for name, call in calls.items() if only in name]
            if rows:
                print_table(title, HEADER, rows)


if __name__ == "__main__":
    main()
