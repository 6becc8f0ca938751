"""What the package loads, and what it keeps."""

import gc
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement

import skreject
from tests.contract.models import NETWORK, X, fit, y

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"]]


def output_of(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_version_is_the_same_everywhere():
    (cited,) = re.findall(r"^version: (.*)", (ROOT / "CITATION.cff").read_text("utf-8"), re.M)
    assert skreject.__version__ == PROJECT["version"] == cited


def test_the_light_install_lists_every_dependency_but_tensorflow():
    page = (ROOT / "docs" / "deployment.md").read_text("utf-8").replace("\\\n", "")
    (listed,) = re.findall(r"^python -m pip install --prefer-binary (.*)", page, re.M)
    assert shlex.split(listed) == [str(line) for line in REQUIREMENTS if not line.marker]
    assert {line.name for line in REQUIREMENTS if line.marker} == {"numba", "tensorflow"}


@pytest.mark.parametrize(
    ("platform", "machine", "python", "expected"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.14", True),
        ("win32", "AMD64", "3.13", True),
        ("darwin", "arm64", "3.14", True),
        ("darwin", "x86_64", "3.12", False),
        ("linux", "x86_64", "3.15", False),
    ],
)
def test_tensorflow_is_required_where_it_has_a_wheel(platform, machine, python, expected):
    (marker,) = [line.marker for line in REQUIREMENTS if line.name == "tensorflow"]
    system = {"sys_platform": platform, "platform_machine": machine, "python_version": python}
    assert marker.evaluate(system) == expected


def test_a_fit_without_tensorflow_says_what_is_missing():
    code = """
import sys, skreject, skreject.datasets
sys.modules["tensorflow"] = None
model = skreject.AbstainingRegressor()
try:
    model.fit(*skreject.datasets.make_hill(50, random_state=0))
except ModuleNotFoundError as error:
    print(error, [name for name in vars(model) if name.endswith("_")])
"""
    assert re.fullmatch(r".*fit needs TensorFlow.*pip install tensorflow.* \[\]\n", output_of(code))


def test_a_fit_leaves_tensorflow_to_be_configured():
    # These calls raise once the eager context has started, which is when it claims the GPUs.
    code = """
import skreject, skreject.datasets
skreject.AbstainingRegressor(max_epochs=1).fit(*skreject.datasets.make_hill(50, random_state=0))
import tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(3)
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
print(len(tf.config.list_logical_devices("CPU")))
"""
    assert output_of(code) == "2\n"


def test_heavy_libraries_wait_until_they_are_used():
    code = """
import sys, skreject, skreject.datasets, skreject.metrics, skreject.rejectors
from sklearn.linear_model import Ridge
skreject.AbstainingRegressor()
assert "lightgbm" not in sys.modules
X, y = skreject.datasets.make_hill(50, random_state=0)
skreject.metrics.risk_coverage_scorer(skreject.SelectiveRegressor(Ridge()).fit(X, y), X, y)
print(*{"tensorflow", "numba", "river", "matplotlib"} & sys.modules.keys())
"""
    assert output_of(code).split() == []


def test_memory_levels_off_over_many_row_counts():
    def megabytes_after(row_counts):
        for n_rows in row_counts:
            fit(NETWORK, X[:n_rows], y[:n_rows])
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    early = megabytes_after(range(400, 380, -1))
    # A compiled program for each of these would take 500 MB.
    assert megabytes_after(range(380, 340, -1)) < early + 20
