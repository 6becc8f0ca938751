"""Stored models: plain arrays, a format version, and pickles from earlier releases."""

import gzip
import io
import pickle

import pytest

from skreject import _contract
from tests.contract.make_stored import FOLDER, MODELS
from tests.contract.models import X_NEW, assert_agree, assert_sound, fit, fitted, outputs, y


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.gz")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_stored_model_gives_its_stored_outputs(path):
    model, rows, expected = pickle.loads(gzip.decompress(path.read_bytes()))
    assert_agree(outputs(model, rows), expected, 1e-6)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X_NEW, y[: len(X_NEW)])
        assert_sound(outputs(model, rows), (len(rows),))


def test_the_present_format_has_a_fixture_of_every_model():
    folder = FOLDER / f"format-{_contract.FORMAT_VERSION}"
    assert {path.name.split(".")[0] for path in folder.iterdir()} == set(MODELS)


class Recorder(pickle.Unpickler):
    """Notes which packages a pickle names."""

    def __init__(self, stored):
        super().__init__(io.BytesIO(stored))
        self.packages = set()

    def find_class(self, module, name):
        self.packages.add(module.split(".")[0])
        return super().find_class(module, name)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_holds_plain_arrays(name):
    # The network's own stages are the same at any size, and this size is compiled already.
    model = fitted(name) if name in ("network", "gate") else fit(MODELS[name])
    recorder = Recorder(pickle.dumps(model))
    recorder.load()
    assert recorder.packages - {"builtins", "collections"} == {"numpy", "skreject"}


@pytest.mark.parametrize("name", ["network", "selective", "certified", "risk", "knn"])
def test_a_newer_format_is_named_before_its_state_is_read(name, monkeypatch):
    model = pickle.loads(pickle.dumps(fitted(name)))
    version = _contract.FORMAT_VERSION
    with monkeypatch.context() as later:
        later.setattr(_contract, "FORMAT_VERSION", version + 1)
        stage = type("NewStage", (), {"__module__": _contract.__name__})
        later.setattr(_contract, "NewStage", stage, raising=False)
        model._stage_ = stage()
        stored = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"format {version + 1}.*up to {version}. Upgrade"):
        pickle.loads(stored)
