"""Time every public call: `python -m benchmarks timing [part of a table's or call's name]`.

Times are CPU time on one thread. A warm time is the best of a few runs. A cold time is the first
call on the smallest input, unpickling included, in a process that has not yet used skreject.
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
from benchmarks.timing.inputs import FORMS
from skreject import UnmetTargetWarning

IMPORTS = [
    "sklearn.linear_model",
    "skreject",
    "skreject, skreject.datasets, skreject.metrics, skreject.rejectors",
]


def seconds(call):
    with warnings.catch_warnings(action="ignore", category=UnmetTargetWarning):
        start = time.process_time()
        call()
        return time.process_time() - start


def warm(call):
    times = [seconds(call)]
    while sum(times[1:]) < 0.03:
        times.append(seconds(call))
    return min(times)


def open_and_call(stored):
    with threadpool_limits(1):
        return seconds(lambda: pickle.loads(stored)())


def import_seconds(modules):
    code = f"import time; t = time.process_time(); import {modules}; print(time.process_time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(2))


def show(value):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if value >= 0.995 * size or unit == "µs":
            return f"{float(f'{value / size:.2g}'):g} {unit}"


def measure(name, call, forms, pool):
    """A table row for each size. The cold time is on pandas, if the call takes that."""
    cold_form = "pandas" if "pandas" in call.forms else call.forms[0]
    # This loads what the warm runs need, and fills numba's cache for the cold one.
    seconds(call.make(call.sizes[0], cold_form))
    cold = pool.apply(open_and_call, [pickle.dumps(call.make(call.sizes[0], cold_form))])
    for n_rows in call.sizes:
        times = {form: warm(call.make(n_rows, form)) for form in call.forms}
        cells = [show(times[form]) if form in times else "" for form in forms]
        if n_rows == call.sizes[0]:
            yield [f"`{name}`", f"{n_rows:,}", *cells, show(cold), ""]
        else:
            growth = warm(call.make(10 * n_rows, cold_form)) / times[cold_form]
            yield ["", f"{n_rows:,}", *cells, "", f"{growth:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="time what has this in its name")
    only = parser.parse_args().only
    if only in "import":
        rows = ([f"`import {modules}`", show(import_seconds(modules))] for modules in IMPORTS)
        print_table("Imports", ["statement", "time"], rows)

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.common", "benchmarks.timing.calls"])
    with context.Pool(1, maxtasksperchild=1) as pool, threadpool_limits(1):
        for title, calls in CALLS.items():
            chosen = {name: call for name, call in calls.items() if only in f"{title}.{name}"}
            forms = [form for form in FORMS if any(form in call.forms for call in chosen.values())]
            rows = [row for item in chosen.items() for row in measure(*item, forms, pool)]
            if rows:
                print_table(title, ["call", "rows", *forms, "cold", "10 × the rows"], rows)


if __name__ == "__main__":
    main()
