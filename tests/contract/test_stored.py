"""Stored models: plain arrays, a format version, and pickles from earlier releases."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skreject import _storage, calibrate, explain
from tests.contract.make_stored import FOLDER, MODELS, answers
from tests.contract.models import X_NEW, assert_agree, assert_sound, fit, fitted, outputs


def read(path):
    """A fixture's model, rows, outputs and further facts."""
    model, rows, expected, *facts = pickle.loads(gzip.decompress(path.read_bytes()))
    return model, pd.DataFrame(rows) if isinstance(rows, dict) else rows, expected, dict(*facts)


def fixtures(*patterns, without=()):
    paths = sorted(path for name in patterns for path in FOLDER.glob(f"*/{name}.pickle.gz"))
    paths = [path for path in paths if path.name.split(".")[0] not in without]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


@fixtures("*", without=("to_river", "scorers"))
def test_a_stored_model_gives_its_stored_outputs(path):
    model, rows, expected, facts = read(path)
    if hasattr(model, "decide") and path.parent.name != f"format-{_storage.FORMAT_VERSION}":
        pytest.skip("a stream is converted, and tests/online compares it with its release")
    assert_agree(outputs(model, rows), expected, 1e-6)
    assert_agree(outputs(pickle.loads(pickle.dumps(model)), rows), expected, 1e-6)
    if "answers" in facts:
        assert_agree(answers(model, rows), facts["answers"], 1e-6)
    if "explained" in facts:
        assert explain(model, rows) == pytest.approx(facts["explained"], abs=1e-6)
    assert clone(model).get_params().keys() == model.get_params().keys()
    if hasattr(model, "partial_fit"):
        more = rows if isinstance(rows, pd.DataFrame) else X_NEW
        model.partial_fit(more, model.predict(more) + 0.1)
        assert_sound(outputs(model, rows), expected["prediction"].shape)


@fixtures("network_*", "gate_*", "selective_*")
def test_a_stored_model_can_be_calibrated_and_stored_again(path):
    model, rows, _, facts = read(path)
    calibrate(model.set_params(max_abstention=0.6))
    assert_agree(outputs(pickle.loads(pickle.dumps(model)), rows), facts["at_60_percent"], 1e-6)


@fixtures("stream_waiting")
def test_a_stored_stream_takes_the_labels_that_it_waited_for(path):
    model, rows, expected, facts = read(path)
    with pytest.raises(ValueError, match="row_id"):
        model.learn(facts["learned"][0], 0.0)
    model.learn(facts["waiting"], facts["labels"])
    assert (model.predict(rows) != expected["prediction"]).any()
    said = model.decide(rows)
    assert said.row_id[0] == facts["next_id"]
    assert not said.abstain.all()


@fixtures("to_river")
def test_a_stored_river_adapter_carries_on(path):
    adapter, rows, expected, facts = read(path)
    assert (adapter.n_seen, adapter.n_answered) == (facts["n_seen"], facts["n_answered"])
    twin = pickle.loads(pickle.dumps(adapter))
    said = np.array([[twin.predict_one(row) for row in rows], expected], float)
    assert np.mean(np.isnan(said[0]) == np.isnan(said[1])) > 0.75
    assert np.nanmean(np.abs(said[0] - said[1])) < 0.1
    for row, label in facts["waiting"]:
        adapter.learn_one(row, label)
    # A label that found no waiting row would have been decided as a new one.
    assert adapter._live.n_samples_seen_ == facts["n_seen"]


@fixtures("scorers")
def test_a_stored_scorer_gives_its_stored_score(path):
    scorers, labels, expected, _ = read(path)
    model, rows, *_ = read(path.with_name("selective.pickle.gz"))
    assert [scorer(model, rows, labels) for scorer in scorers] == pytest.approx(expected)


@pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
def test_a_released_format_has_a_fixture_of_every_model(folder):
    assert {path.name.split(".")[0] for path in folder.iterdir()} >= set(MODELS)


def test_the_present_format_has_a_fixture_of_every_stage():
    paths = list((FOLDER / f"format-{_storage.FORMAT_VERSION}").glob("*"))
    for path in paths:
        read(path)  # registers the tags of code that loads on first use
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in paths)
    tags = [tag for tag in _storage.tags._CLASSES if tag.startswith(("batch.", "stream."))]
    assert [tag for tag in tags if tag.encode() not in stored] == []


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
    version = _storage.FORMAT_VERSION
    with monkeypatch.context() as later:
        later.setattr(_storage.estimator, "FORMAT_VERSION", version + 1)
        stage = type("NewStage", (), {"__module__": _storage.__name__})
        later.setattr(_storage, "NewStage", stage, raising=False)
        model._stage_ = stage()
        stored = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"format {version + 1}.*up to {version}. Upgrade"):
        pickle.loads(stored)


@pytest.mark.parametrize("name", ["network", "selective", "certified", "risk", "knn"])
def test_zeroed_bytes_never_pass_for_a_model(name):
    stored = pickle.dumps(fitted(name) if name == "network" else fit(MODELS[name]))
    rng, messages = np.random.default_rng(0), []
    for start in rng.integers(len(stored) - 32, size=100):
        if any(stored[start : start + 32]):
            # Where the pickle's own structure is hit, pickle or NumPy raises, in many ways.
            with pytest.raises(Exception) as caught:  # noqa: PT011
                pickle.loads(stored[:start] + bytes(32) + stored[start + 32 :])
            messages.append(str(caught.value))
    assert np.mean(["damaged" in message for message in messages]) > 0.5
