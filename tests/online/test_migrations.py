"""Streams that earlier releases stored, against what those releases went on to say."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skreject import OnlineRejectingRegressor, explain
from tests.online.make_continued import CASES, N_NEXT, feed

PATHS = sorted((Path(__file__).parent / "stored").glob("*/*.pickle.gz"))
EVERY_FIXTURE = pytest.mark.parametrize("path", PATHS, ids=lambda p: f"{p.parent.name}/{p.name}")


def read(path):
    """The opened model, its case, and what its release said about the next rows."""
    stored, facts = pickle.loads(gzip.decompress(path.read_bytes()))
    case = CASES[path.name.split(".")[0]]()
    assert_allclose(case.y[-N_NEXT:], facts["y"])
    return pickle.loads(stored), case, facts


def rmse(y, prediction, rows=slice(None)):
    """Of each output."""
    return np.sqrt(np.mean((y - prediction)[rows] ** 2, axis=0))


def assert_goes_on_as_well(model, case, facts):
    n, y = len(case.y), facts["y"]
    # The labels of the rows that were waiting come first, under their old ids.
    prediction, abstain, row_id = feed(model, case, n - N_NEXT, n)
    assert_array_equal(row_id, facts["row_id"])
    assert np.mean(rmse(y, prediction) / rmse(y, facts["prediction"])) <= 1.05
    assert abstain.mean() == pytest.approx(0.3, abs=0.05)
    return prediction, abstain


@EVERY_FIXTURE
def test_the_next_rows_err_at_most_5_percent_more_than_under_the_release(path):
    model, case, facts = read(path)
    prediction, abstain = assert_goes_on_as_well(model, case, facts)
    y, old = facts["y"], facts["prediction"]
    assert np.mean(rmse(y, prediction, ~abstain) / rmse(y, old, ~facts["abstain"])) <= 1.05
    if model.estimator is not None:
        assert_allclose(prediction, old)


@EVERY_FIXTURE
def test_labelled_rows_stay_labelled_and_the_model_stores_again(path):
    model, case, _ = read(path)
    n = len(case.y) - N_NEXT
    assert model.n_samples_seen_ == n
    with pytest.raises(ValueError, match="repeated"):
        model.learn(n - case.lag - 1, case.y[0])
    assert np.isfinite(explain(model, case.X[n : n + 3])).all()
    twin = pickle.loads(pickle.dumps(model))
    for ours, theirs in zip(feed(model, case, n, n + 30), feed(twin, case, n, n + 30), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["live", "delayed", "series", "table", "knn", "river"])
@pytest.mark.parametrize(
    "part",
    ["pool regressor", "pool errors", "pool guard", "decider", "decider controller", "series"],
)
def test_a_part_that_a_migration_leaves_out_learns_again(name, part):
    case = CASES[name]()
    if part == "pool regressor" and "estimator" in case.parameters:
        pytest.skip("only the default regressor is the package's to teach")
    model, n = OnlineRejectingRegressor(max_abstention=0.3, **case.parameters), len(case.y)
    feed(model, case, 0, n - N_NEXT)
    state = model.__getstate__()
    *keys, last = part.split()
    holder = state["_journal_"]["stream"]
    for key in keys:
        holder = holder[key]
    holder[last] = None
    reopened = OnlineRejectingRegressor.__new__(OnlineRejectingRegressor)
    reopened.__setstate__(pickle.loads(pickle.dumps(state)))

    # The history holds all of these rows, so the replay is the same as the stream's own past.
    ours, theirs = (feed(own, case, n - N_NEXT, n - N_NEXT + 100) for own in (reopened, model))
    assert_allclose(ours[0], theirs[0])
    # Only a rule in Python cannot unlearn those rows first.
    assert np.mean(ours[1] == theirs[1]) >= (0.95 if "rejector" in case.parameters else 1)
