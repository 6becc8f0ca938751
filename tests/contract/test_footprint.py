"""What the package loads, and what it keeps."""

import gc
import subprocess
import sys

import psutil

from tests.contract.models import NETWORK, X, fit, y


def test_heavy_libraries_wait_until_they_are_used():
    code = """
import sys, skreject, skreject.datasets, skreject.metrics, skreject.rejectors
from sklearn.linear_model import Ridge
skreject.AbstainingRegressor()
X, y = skreject.datasets.make_hill(50, random_state=0)
skreject.metrics.risk_coverage_scorer(skreject.SelectiveRegressor(Ridge()).fit(X, y), X, y)
print(*{"tensorflow", "numba", "river", "matplotlib"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_memory_levels_off_over_many_row_counts():
    def megabytes_after(row_counts):
        for n_rows in row_counts:
            fit(NETWORK, X[:n_rows], y[:n_rows])
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    early = megabytes_after(range(400, 380, -1))
    # A compiled program for each of these would take 500 MB.
    assert megabytes_after(range(380, 340, -1)) < early + 20
