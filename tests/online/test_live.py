import pickle

import numpy as np
import pytest

from skreject import OnlineRejectingRegressor
from skreject.datasets import make_chaotic_stream
from tests.online.streams import REJECTORS, answered_rmse, assert_same, data_h, joined, replay


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("outputs", [0, slice(None)], ids=["one", "three"])
def test_a_live_loop_is_the_replay_with_its_delay(rejector, outputs):
    X, y = make_chaotic_stream(segment_size=100, random_state=0)
    y = y[:, outputs]
    model, parts = OnlineRejectingRegressor(rejector=rejector, max_abstention=0.3), []
    for t in range(len(X)):
        parts.append(model.decide(X[t : t + 1]))
        if t >= 6:
            model.learn(parts[t - 6].row_id if t % 2 else t - 6, y[t - 6])
        if t in (2, 150):
            model = pickle.loads(pickle.dumps(model))
    assert_same(joined(parts), replay(X, y, None, rejector, max_abstention=0.3, delay=6))


def test_rows_keep_waiting_while_the_table_grows():
    X, y = data_h(1500)
    model, parts = OnlineRejectingRegressor(), []
    for t in range(len(X)):
        parts.append(model.decide(X[t : t + 1]))
        if t >= 700:
            model.learn([t - 700], y[t - 700 : t - 699])
    assert_same(joined(parts), replay(X, y, delay=700))


def test_labels_in_any_order_teach_as_well():
    X, y = data_h(3000)
    rng, model, parts = np.random.default_rng(0), OnlineRejectingRegressor(max_abstention=0.5), []
    for rows in np.split(np.arange(3000), 60):
        parts.append(model.decide(X[rows]))
        rows = rng.permutation(rows)
        model.learn(rows, y[rows])
    in_order = answered_rmse(y, replay(X, y, max_abstention=0.5), 1000)
    assert answered_rmse(y[:, None], joined(parts), 1000) < 1.2 * in_order


def test_an_old_label_does_not_pass_for_the_latest():
    y = np.cumsum(np.random.default_rng(0).normal(size=600))
    X = np.random.default_rng(1).normal(size=(600, 1))
    model = OnlineRejectingRegressor().fit(X[:20], y[:20])
    model.decide(X[20:21])
    model.partial_fit(X[21:], y[21:]).learn(20, y[20])
    assert abs(y[20] - y[-1]) > 9
    assert model.predict([[0]]) == pytest.approx(y[-1], abs=1.5)


@pytest.mark.parametrize("labels_per_ten", [1, 0])
def test_the_rate_holds_when_labels_are_scarce(labels_per_ten):
    X, y = data_h(5000)
    # A clock leaves the learned range for good once labels stop.
    X = np.column_stack([X, np.arange(5000)])
    model, parts = OnlineRejectingRegressor(max_abstention=0.2).fit(X[:500], y[:500]), []
    for rows in np.split(np.arange(500, 5000), 450):
        parts.append(model.decide(X[rows]))
        if labels_per_ten:
            model.learn(rows[0], y[rows[0]])
    assert joined(parts).abstain.mean() == pytest.approx(0.2, abs=0.02)


def test_stale_labels_are_not_leaned_on():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2500, 1))
    wave = np.sin(np.arange(2500) / 10)
    y = 5 * X[:, 0] + wave
    model = OnlineRejectingRegressor().fit(X[:1900], y[:1900])
    assert wave[1899] > 0.9
    # Holding on to the wave's last value would give an RMSE of 1.2, and ignoring it 0.7.
    assert np.sqrt(np.mean((model.decide(X[1900:]).prediction - y[1900:]) ** 2)) < 0.85


@pytest.mark.parametrize(
    ("row_id", "y", "message"),
    [
        (10_050, 0, "row_id 10050 is unknown"),
        (-1, 0, "row_id -1 is unknown"),
        (49, 0, "row_id 49 has expired"),
        (60, 0, "row_id 60 is repeated"),
        ([70, 71, 70], [0, 0, 0], "row_id 70 is repeated"),
        ([70, 2**62], [0, 0], "is unknown"),
        (70, np.nan, "y must be finite"),
        ([70, 71], [0, np.inf], "infinity"),
        (70, None, "y is None"),
        (70, [0, 0], "2 output"),
        ([70, 71], [0], "must have 2 rows"),
        (70.0, 0, "row_id must be an integer"),
        ([True], [0], "row_id must be an integer"),
        ([[70]], [0], "row_id must be an integer"),
    ],
)
def test_a_bad_label_is_named_and_changes_nothing(crowded, row_id, y, message):
    model = pickle.loads(crowded)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn(row_id, y)
    assert pickle.dumps(model) == before
    model.learn([50, 70], [0, 0])


@pytest.fixture(scope="module")
def crowded():
    X, y = data_h(10_050)
    model = OnlineRejectingRegressor().fit(X[:30], y[:30])
    model.decide(X[30:])
    return pickle.dumps(model.learn(60, y[60]))


def test_waiting_rows_are_bounded(crowded):
    model = pickle.loads(crowded)
    model.decide(data_h(25_000)[0])
    assert len(pickle.dumps(model)) < len(crowded) + 1000


def test_a_queued_label_cannot_come_twice():
    model = OnlineRejectingRegressor(delay=5).fit(*data_h(30))
    with pytest.raises(ValueError, match="repeated"):
        model.learn(29, 0.0)


def test_learn_before_decide():
    with pytest.raises(ValueError, match="call decide first"):
        OnlineRejectingRegressor().learn(0, 0.0)


def test_a_failed_first_label_leaves_the_outputs_open():
    model = OnlineRejectingRegressor()
    model.decide([[0.0], [1.0]])
    with pytest.raises(ValueError, match="unknown"):
        model.learn(7, [1, 2, 3])
    assert model.learn(0, [1, 2]).predict([[0.0]]).tolist() == [[1, 2]]
