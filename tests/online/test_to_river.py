import pickle
import random

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, optim, preprocessing

from skreject import OnlineRejectingRegressor, to_river
from tests.online.streams import data_h, replay


def fresh(**parameters):
    return to_river(OnlineRejectingRegressor(max_abstention=0.3, **parameters))


def run(model, rows, labels):
    said = []
    for x, y in zip(rows, labels, strict=True):
        said.append(model.predict_one(x))
        model.learn_one(x, y)
    return said


def selective(said):
    return [None if no else value for value, no in zip(said.prediction, said.abstain, strict=True)]


def as_dicts(X):
    return [{key: v for key, v in zip("ab", x, strict=True) if v == v} for x in X.tolist()]


def test_rivers_checks():
    assert len(fresh()._unit_test_skips()) == 1
    checks.check_estimator(fresh())


def test_keys_in_any_order_or_missing():
    X, y = data_h()
    X[5::7, 0] = X[5::9, 1] = np.nan
    rng = random.Random(0)
    rows = [dict(rng.sample(list(x.items()), len(x))) for x in as_dicts(X)]
    rows[12]["a"] = None
    model, expected = fresh(), replay(X, y, max_abstention=0.3)
    assert run(model, rows, y) == selective(expected)
    assert (model.n_seen, model.n_answered) == (400, (~expected.abstain).sum())
    assert not hasattr(model.model, "n_features_in_")


def test_a_key_that_appears_late_is_used():
    X, y = data_h(1500)
    X[:200, 0] = np.nan
    said = run(fresh(), [{}, *as_dicts(X)], [0.0, *y])[1:]
    assert said[201:] == selective(replay(X[:, ::-1], y, max_abstention=0.3))[201:]


def test_rivers_delay_is_ours():
    X, y = data_h()
    steps = evaluate.iter_progressive_val_score(
        zip(as_dicts(X), y, strict=True), fresh(), metrics.RMSE(), delay=7, yield_predictions=True
    )
    # river hands over a label just before the row that is `delay` steps later.
    expected = selective(replay(X, y, max_abstention=0.3, delay=6))
    assert [step["Prediction"] for step in steps] == expected


def test_equal_rows_get_their_labels_in_order():
    y = np.sin(np.arange(100) / 5)
    model, said = fresh(), []
    for t in range(100):
        said.append(model.predict_one({"a": 1}))
        if t >= 2:
            model.learn_one({"a": 1}, y[t - 2])
        model = pickle.loads(pickle.dumps(model)) if t == 50 else model
    assert said == selective(replay(np.ones((100, 1)), y, max_abstention=0.3, delay=2))


def test_a_label_for_an_expired_row_is_learned_as_a_new_row():
    model = fresh()
    for _ in range(10_002):
        model.predict_one({"a": 1})
    model.learn_one({"a": 1}, 4.0)
    assert model._live.predict({"a": 1}) == [4]
    assert sum(map(len, model._waiting.values())) < 10_000


@pytest.mark.parametrize(
    ("dataset", "ahead"),
    [
        (datasets.TrumpApproval(), preprocessing.StandardScaler()),
        (datasets.ChickWeights(), compose.Select("time", "chick", "diet")),
    ],
    ids=["scaler", "select"],
)
def test_in_a_pipeline_on_rivers_data(dataset, ahead):
    model = fresh()
    rmse = evaluate.progressive_val_score(dataset, ahead | model, metrics.RMSE()).get()
    assert rmse < 0.5 * np.std([y for _, y in dataset])
    # These streams are short, and their errors only grow, so the debt ends at its bound.
    assert model.n_answered / (model.n_seen - 16) == pytest.approx(0.7, abs=0.07)


def test_a_river_model_inside_gets_the_keys():
    X, y = data_h()
    inner = compose.Select("a") | linear_model.LinearRegression(optim.SGD(0.1))
    said = np.array(run(fresh(estimator=inner), as_dicts(X), y), float)[200:]
    assert np.nanmean((said - 2 * X[200:, 0]) ** 2) < 0.05


def test_a_fitted_model_goes_on():
    X, y = data_h()
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitted = OnlineRejectingRegressor(max_abstention=0.3).fit(frame[:200], y[:200])
    model, rows = to_river(fitted), [{"extra": 1, **x} for x in as_dicts(X[200:])]
    assert run(model, rows, y[200:]) == selective(replay(X, y, max_abstention=0.3))[200:]
    assert fitted.n_samples_seen_ == 200
    with pytest.raises(ValueError, match="fitted keys"):
        model.predict_one({"c": 1})


def test_several_outputs():
    X, y = data_h(100)
    said = run(fresh(), as_dicts(X), [{"up": value, "down": -value} for value in y])
    expected = replay(X, np.column_stack([-y, y]), max_abstention=0.3)
    t = np.flatnonzero(~expected.abstain)[-1]
    assert said[t] == {"down": expected.prediction[t, 0], "up": expected.prediction[t, 1]}


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"a": "text"}, 1.0, "numbers in column 'a'"),
        ({"new": np.inf}, 1.0, "column 'new'"),
        ({"new": 1.0}, np.nan, "y must be finite"),
        ({"a": 1.0}, {"u": 1, "v": 2}, "1 output"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(x, y, message):
    model = fresh()
    run(model, as_dicts(data_h(30)[0]), range(30))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


def test_far_off_what_if_rows_change_nothing():
    X, y = data_h()
    model, said = fresh(), []
    for t, x in enumerate(as_dicts(X)):
        assert t < 30 or model.predict_one({"a": 50.0, "b": 0.2}) is None
        said += run(model, [x], [y[t]])
    assert said == selective(replay(X, y, max_abstention=0.3))


def test_a_far_off_row_is_learned_when_its_label_comes():
    X, y = data_h(900)
    X[300:, 0] += 100
    said = np.array(run(fresh(), as_dicts(X), y), float)
    assert np.nanmean((said - y)[600:] ** 2) < 0.1


def test_several_outputs_in_rivers_evaluation():
    X, y = data_h(600)
    rows = zip(as_dicts(X), [{"up": value, "down": -value} for value in y], strict=True)
    metric = metrics.multioutput.MicroAverage(metrics.RMSE())
    assert 0.1 < evaluate.progressive_val_score(rows, fresh(), metric).get() < 0.4
