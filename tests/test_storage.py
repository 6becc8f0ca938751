"""Tagged dicts, their checks and their checksum, and the chain of migrations."""

import ast
import copy
import pickle
import pickletools
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.linear_model import Ridge

import skreject
from skreject import _migrations, _storage, metrics, rejectors
from skreject._data import Floats
from skreject._migrations import format1_paths
from skreject._storage import FORMAT_VERSION, Stored, estimator, pack, stage, stored, tags, unpack
from skreject._storage.checksum import checksum


@stage("test.layer")
class Layer:
    weights: Annotated[NDArray[np.float32], "inputs width"]
    bias: Annotated[Floats, "width"] | None
    order: Annotated[NDArray[np.intp], "inputs"]
    extras: list[Annotated[Floats, "width _ 2"]]
    activation: Literal["relu", "silu"]
    scale: float
    codes: dict[str | None, int]
    pair: tuple[int, str]

    @cached_property
    def norm(self):
        return np.linalg.norm(self.weights)

    def check(self):
        if self.order.max() >= len(self.weights):
            raise ValueError("order is out of range.")


@stage("test.net")
class Net:
    layers: tuple[Layer, ...]
    users_model: Any


@stored("test.counter")
class Counter:
    def __init__(self, counts):
        self.counts = counts

    def to_state(self):
        return {"counts": self.counts}

    @classmethod
    def from_state(cls, state):
        return cls(state["counts"])


class Holder(Stored):
    def __init__(self, size=1):
        self.size = size


def layer():
    extras = [np.zeros((3, 1, 2)), np.zeros((3, 5, 2))]
    weights = np.ones((2, 3), np.float32)
    return Layer(weights, np.zeros(3), np.arange(2), extras, "relu", 1.5, {None: 0}, (1, "a"))


def holder():
    model = Holder()
    model._net_ = Net((layer(),), Ridge(2.0))
    model._counters_ = {"a": Counter(np.arange(4))}
    return model


def strings_in(stored):
    return {value for _, value, _ in pickletools.genops(stored) if isinstance(value, str)}


@pytest.mark.parametrize("reopen", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_round_trip_keeps_every_field_and_shares_nothing(reopen):
    model = holder()
    other = reopen(model)
    assert vars(other).keys() == vars(model).keys()
    np.testing.assert_equal(vars(other._net_.layers[0]), vars(layer()))
    assert other._net_.users_model.alpha == 2.0
    other._counters_["a"].counts += 1
    assert_array_equal(model._counters_["a"].counts, np.arange(4))
    assert vars(clone(other)) == {"size": 1}


def test_a_pickle_names_no_stage_and_holds_no_cache():
    model = holder()
    assert model._net_.layers[0].norm > 0
    assert not strings_in(pickle.dumps(model)) & {"Layer", "Net", "Counter", "norm"}


def test_memory_maps_become_writable(tmp_path):
    joblib.dump(holder(), tmp_path / "model")
    model = joblib.load(tmp_path / "model", mmap_mode="r")
    for array in (model._net_.layers[0].extras[1], model._counters_["a"].counts):
        assert type(array) is np.ndarray
        assert array.flags.writeable


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("weights", np.ones((2, 3)), "weights must hold float32; got float64"),
        ("weights", np.ones(6, np.float32), r"weights must have the axes \(inputs, width\)"),
        ("weights", None, "weights must be of type ndarray"),
        ("bias", np.zeros(4), "bias has 4 width, but test.layer.weights has 3"),
        ("extras", [np.zeros((3, 1, 3))], r"extras\[0\] must have the axes"),
        ("order", np.array([0, 2]), "is not sound. order is out of range"),
        ("activation", "tanh", "activation must be one of"),
        ("scale", "1", "scale must be of type float"),
        ("codes", {"a": 0.5}, r"codes\['a'\] must be of type int"),
        ("pair", (1,), "pair must have 2 items"),
        ("surprise", 1, "surprise is unknown"),
        (_storage.TAG_KEY, "test.other", "'test.other' is unknown"),
    ],
)
def test_damage_is_named(field, value, message):
    state = pack(Net((layer(),), None))
    state["layers"][0][field] = value
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        unpack(state)


@pytest.mark.parametrize(("thing", "field"), [(layer(), "scale"), (Counter([]), "counts")])
def test_a_missing_field_is_named(thing, field):
    state = pack(thing)
    del state[field]
    with pytest.raises(ValueError, match=f"{field} is missing"):
        unpack(state)


def test_a_tag_belongs_to_one_class():
    with pytest.raises(ValueError, match="belongs to Layer"):
        stored("test.layer")(Counter)


def test_a_tag_loads_the_module_that_registers_it(tmp_path, monkeypatch):
    source = (
        "from skreject._storage import stage\n@stage('late.point')\nclass Point:\n    x: float\n"
    )
    (tmp_path / "late_stages.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(tags.LAZY_MODULES, "late.", "late_stages")
    assert unpack({_storage.TAG_KEY: "late.point", "x": 2.0}).x == 2.0


@pytest.mark.parametrize(
    "thing",
    [
        skreject.AbstainingRegressor(),
        skreject.CertifiedRegressor(skreject.SelectiveRegressor(None), tolerance=1),
        skreject.OnlineRejectingRegressor(
            skreject.WindowedKNeighborsRegressor(), rejectors.DriftRejector()
        ),
        metrics.risk_coverage_scorer,
    ],
)
def test_only_the_loader_has_a_private_path(thing):
    modules = {name for name in strings_in(pickle.dumps(thing)) if name.startswith("skreject")}
    assert modules
    assert {name for name in modules if "._" in name} <= {"skreject._contract"}


class Mine(skreject.SelectiveRegressor):
    def __init__(self, estimator, colour="red"):
        super().__init__(estimator)
        self.colour = colour


def test_an_old_format_gets_new_parameters_and_goes_through_each_later_step(monkeypatch):
    steps = [
        lambda kind, state, n=n: state | {"steps": [*state.get("steps", []), (n, kind)]}
        for n in (1, 2)
    ]
    monkeypatch.setattr(_migrations, "BATCH_STEPS", steps)
    for version, expected in [(1, [1, 2]), (2, [2])]:
        model = estimator._reopen(Mine, version)
        model.__setstate__({"estimator": None, "cv": 3})
        assert vars(model).pop("steps") == [(n, "SelectiveRegressor") for n in expected]
        assert vars(model) == vars(skreject.SelectiveRegressor(None, cv=3))
    assert not hasattr(copy.deepcopy(Mine(None)), "steps")


def test_each_earlier_format_has_its_step():
    assert len(_migrations.BATCH_STEPS) == len(_migrations.STREAM_STEPS) == FORMAT_VERSION - 1


@pytest.mark.parametrize(
    "path",
    sorted(Path(_migrations.__file__).parent.glob("format*_[bs]*.py")),
    ids=lambda path: path.name,
)
def test_a_migration_uses_none_of_todays_code(path):
    imported = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported |= {getattr(node, "module", name.name) for name in node.names}
    outside = {name.partition(".")[0] for name in imported if "._migrations" not in name}
    assert outside <= sys.stdlib_module_names | {"numpy"}


def test_a_checksum_follows_the_values_and_not_their_layout():
    values = np.arange(6.0).reshape(2, 3)
    same = [np.asfortranarray(values), values.astype(">f8"), np.repeat(values, 2, axis=1)[:, ::2]]
    assert {checksum({"a": [array, Ridge()]}) for array in same} == {checksum({"a": [values, ...]})}
    others = [values + np.eye(2, 3), values.reshape(3, 2), values.view(np.int64), values.tolist()]
    assert len({checksum(array) for array in [values, *others]}) == 5


class Connected(Holder):
    def __getstate__(self):
        return super().__getstate__() | {"connection_": None}

    def __setstate__(self, state):
        super().__setstate__(state | {"connection_": "reopened"})


def test_a_subclass_may_change_its_own_attributes_and_ours_are_still_checked():
    model = Connected()
    model.connection_, model._counter_ = "open", Counter(np.full(4, 7, np.uint8))
    stored = pickle.dumps(model)
    assert pickle.loads(stored).connection_ == "reopened"
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        pickle.loads(stored.replace(bytes([7] * 4), bytes(4)))


def test_old_paths_resolve_whether_their_modules_are_gone_or_live_on():
    code = """
import pickle
from skreject._migrations import format1_paths
for path in ("skreject._gone.deep.Old", "skreject._curve.deep.Old", "skreject._curve.Old"):
    format1_paths._restore(path, int)
    module, _, name = path.rpartition(".")
    assert pickle.loads(f"c{module}\\n{name}\\n.".encode()) is int
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(RuntimeError, match="another object has taken"):
        format1_paths._restore("skreject._curve.row_loss", int)
