import sys

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    AbstainingRegressor,
    OnlineRejectingRegressor,
    SelectiveRegressor,
    predict_selective,
    prequential,
)
from skreject.datasets import make_hill
from skreject.metrics import abstention_cost, make_selective_scorer

X, y = make_hill(400, random_state=0)
X_new = make_hill(1000, random_state=1)[0]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=True) as client,
    ):
        yield client


def has_tensorflow(client):
    return list(client.run(lambda: "tensorflow" in sys.modules).values())


def test_prediction_over_partitions_needs_no_tensorflow(client):
    frame = pd.DataFrame(X_new, columns=["a", "b"])
    network = AbstainingRegressor(max_abstention=0.3, max_epochs=5, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(X, y)
    expected = predict_selective(model, X_new)
    assert 0 < np.isnan(expected).mean() < 1

    rows = da.from_array(X_new, chunks=(300, -1))
    lazy = rows.map_blocks(
        lambda block: predict_selective(model, block), drop_axis=1, meta=np.empty(0)
    )
    assert_allclose(lazy.compute(), expected)

    def answer(part):
        return pd.Series(predict_selective(model, part.to_numpy()), index=part.index)

    lazy = dd.from_pandas(frame, npartitions=3).map_partitions(answer, meta=(None, float))
    assert_allclose(lazy.compute(), expected)
    assert has_tensorflow(client) == [False, False]


def test_one_stream_model_per_device(client):
    streams = [make_hill(400, random_state=device) for device in range(3)]
    template = OnlineRejectingRegressor(max_abstention=0.3)

    def advance(model, X, y):
        return model, model.partial_fit_predict(X, y).score

    first = [client.submit(clone(template).fit, X[:200], y[:200]) for X, y in streams]
    second = [
        client.submit(advance, model, X[200:], y[200:])
        for model, (X, y) in zip(first, streams, strict=True)
    ]
    for (_, score), stream in zip(client.gather(second), streams, strict=True):
        assert_array_equal(score, prequential(template, *stream).score[200:])


def test_a_search_under_the_joblib_backend(client):
    model = SelectiveRegressor(Ridge(), random_state=0)
    scorer = make_selective_scorer(abstention_cost, cost=15)
    search = GridSearchCV(model, {"max_abstention": [0.0, 0.3]}, scoring=scorer, cv=2, refit=False)
    serial = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        search.set_params(n_jobs=-1).fit(X, y)
    assert tasks.data
    assert_array_equal(search.cv_results_["mean_test_score"], serial)
