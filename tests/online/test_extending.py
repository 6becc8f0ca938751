"""A copy of the package with a new signal, a new regressor, and other constants and sizes.

It takes a process and a compilation of its own, so one copy serves for all of that.
"""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skreject
from tests.online.streams import data_h

NEW_SIGNAL = '''
"""Whether the row's id is odd."""

WEIGHTS = {"odd_row": 0.0}


def measure(model, rows, slot):
    for g in range(len(model.groups)):
        rows.signals[slot, g].odd_row = 2.0 * (rows.info[slot].id % 2) - 1
'''

NEW_REGRESSOR = '''
"""Predicts the last label."""

import numpy as np
from sklearn.base import BaseEstimator

from skreject._online.engine.compiled.compiler import Vector
from skreject._online.engine.regressors.protocol import (
    CompiledRegressor,
    compiled_regressor,
    state_prediction,
)


class LastLabelRegressor(BaseEstimator):
    pass


def predict(model, rows, slot):
    state_prediction(rows, slot, model.label)


def learn(model, rows, slot):
    for j in range(len(model.label)):
        model.label[j] = rows.y[slot, j]


@compiled_regressor("last_label", LastLabelRegressor)
class LastLabel(CompiledRegressor):
    label: Vector

    on_row = (predict,)
    on_label = (learn,)

    def __init__(self, n_features, n_outputs):
        self.label = np.zeros(n_outputs)
'''

RETUNED = {
    "_online/engine/sizes.py": {
        '"window": 1000': '"window": 700',
        '"neighbors": 16': '"neighbors": 12',
        '"hidden": 48': '"hidden": 32',
        '"history": 2000': '"history": 500',
        '"ranked": 2000': '"ranked": 1500',
        '"curve_pieces": 12': '"curve_pieces": 8',
        '"grid": 128': '"grid": 96',
    },
    "_online/engine/rows.py": {"BLOCK = 128": "BLOCK = 256"},
    "_online/engine/decider/controller.py": {"GAIN = 1 / 400": "GAIN = 1 / 300"},
    "_online/engine/regressors/stack/neighbors.py": {"BANDWIDTH = 0.3": "BANDWIDTH = 0.32"},
    "_online/engine/risk/model.py": {"RECENT_RATE = 0.03": "RECENT_RATE = 0.04"},
    "_online/table.py": {"N_INDICATORS = 8": "N_INDICATORS = 10"},
    "rejectors/_error_means.py": {"CAP = 100.0": "CAP = 50.0"},
}

IN_THE_COPY = """
import pickle
import numpy as np
import skreject
from skreject._online.engine.regressors.last_label import LastLabelRegressor
from tests.online.streams import data_h, replay
from tests.online.test_migrations import PATHS, assert_goes_on_as_well, read

found = {"package": skreject.__file__, "opened": []}

X, y = data_h(300)
model = skreject.OnlineRejectingRegressor(LastLabelRegressor()).fit(X[:200], y[:200])
model = pickle.loads(pickle.dumps(model))
found["last_label"] = model.partial_fit_predict(X[200:], y[200:]).prediction

rng = np.random.default_rng(0)
noise = rng.normal(0, np.tile([0.1, 1.0], 1000))
found["odd_row"] = replay(rng.uniform(size=(2000, 1)), noise).std

for path in PATHS:
    if path.name.split(".")[0] in ("live", "table", "rule"):
        assert_goes_on_as_well(*read(path))
        found["opened"].append(path.parent.name)

with open("today.pickle", "rb") as file:
    found["today"] = pickle.load(file).partial_fit_predict(X, y).prediction
with open("found.pickle", "wb") as file:
    pickle.dump(found, file)
"""


def replace(path, old, new):
    source = path.read_text("utf-8")
    assert source.count(old) == 1
    path.write_text(source.replace(old, new), "utf-8")


def stream_of_today():
    return skreject.OnlineRejectingRegressor(max_abstention=0.3, delay=3).fit(*data_h(1200, seed=1))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    package, engine = folder / "skreject", folder / "skreject" / "_online" / "engine"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skreject.__file__).parent, package, ignore=ignored)
    for place, name, source in [
        (engine / "risk" / "signals", "odd_row", NEW_SIGNAL),
        (engine / "regressors", "last_label", NEW_REGRESSOR),
    ]:
        (place / f"{name}.py").write_text(source)
        replace(place / "__init__.py", "MODULES = (\n", f'MODULES = (\n    "{name}",\n')
    for file, changes in RETUNED.items():
        for old, new in changes.items():
            replace(package / file, old, new)
    (folder / "today.pickle").write_bytes(pickle.dumps(stream_of_today()))

    # Without the optimiser the compilation is shorter, and these streams are short.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": str(Path(__file__).parents[2])}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, "-c", IN_THE_COPY], **options)
    assert result.returncode == 0, result.stderr
    found = pickle.loads((folder / "found.pickle").read_bytes())
    assert Path(found["package"]).parent.samefile(package)
    return found


def test_one_file_and_one_line_add_a_regressor_or_a_signal_and_retuning_breaks_no_stream(found):
    # As one test, so that parallel workers do not each compile a copy.
    X, y = data_h(300)
    assert_array_equal(found["last_label"], y[199:-1])

    # The rows alternate between two levels of noise, and only the new signal is told which.
    deviations = np.median(found["odd_row"][1000:].reshape(-1, 2), axis=0)
    assert deviations[1] > 3 * deviations[0]

    assert set(found["opened"]) == {"format-1", "format-2"}
    expected = stream_of_today().partial_fit_predict(X, y).prediction
    assert not np.array_equal(found["today"], expected)
    assert_allclose(np.std(found["today"] - y), np.std(expected - y), rtol=0.05)
