"""Frames and dicts with categories and dates, cycles, and interleaved series."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from skreject import (
    OnlineRejectingRegressor,
    WindowedKNeighborsRegressor,
    explain,
    sweep_rejectors,
    to_river,
)
from tests.online.streams import answered_rmse, assert_same, data_h, joined, replay


def sales(n, n_shops=4):
    """Each shop has its own level, weekends are higher, and the last shop is noisy."""
    rng = np.random.default_rng(0)
    shop = rng.integers(n_shops, size=n)
    when = [datetime(2024, 1, 1) + timedelta(hours=h) for h in rng.integers(9000, size=n).tolist()]
    X = pd.DataFrame({"price": rng.uniform(size=n), "shop": [f"s{i}" for i in shop], "when": when})
    y = rng.normal(0, 3, n_shops)[shop] + 2 * (X.when.dt.day_of_week >= 5) - X.price
    return X, y.to_numpy() + rng.normal(0, np.where(shop == n_shops - 1, 1, 0.1))


def test_categories_and_dates_are_learned_and_explained():
    X, y = sales(3000)
    model = OnlineRejectingRegressor(max_abstention=0.3)
    assert answered_rmse(y, model.partial_fit_predict(X, y), 1500) < 0.15
    added = explain(model, X[X.shop == "s3"])
    assert added.shape[1] == 3
    assert (added.argmax(axis=1) == 1).mean() > 0.9


def test_every_way_to_hold_the_rows_gives_the_same():
    X, y = sales(150)
    X.loc[7, "shop"], X.loc[9, "when"], X.loc[11, "price"] = None, pd.NaT, np.nan
    expected, dicts = replay(X, y), X.to_dict("records")
    as_text = X.assign(when=[None if t is pd.NaT else t.isoformat() for t in X.when])
    polars = pl.DataFrame(as_text.astype(object).where(X.notna(), None).to_dict("list"))
    for rows in (dicts, as_text, X.astype({"shop": "category"}), polars):
        assert_same(replay(rows, y), expected)
    model, parts = OnlineRejectingRegressor(), []
    for row, label in zip(dicts, y, strict=True):
        parts.append(model.decide({key: v for key, v in row.items() if not pd.isna(v)}))
        model.learn(parts[-1].row_id, label)
    assert_same(joined(parts), expected)
    adapter = to_river(OnlineRejectingRegressor())
    for row, label in zip(dicts, y, strict=True):
        adapter.learn_one(row, label)
    assert_array_equal(adapter._live.predict(dicts), model.predict(dicts))


def test_a_new_category_is_refused_and_then_learned():
    X, y = sales(2500)
    new = (X.shop == "s0") & (X.index >= 1500)
    X.loc[new, "shop"], y[new] = "new", y[new] + 4
    said = replay(X, y, max_abstention=0.3)
    assert (said.reason[new][0], said.column[new][0]) == ("outside", "shop")
    assert np.sqrt(np.mean((y - said.prediction)[new][-100:] ** 2)) < 0.25


def test_more_categories_than_indicators_are_told_apart():
    X, y = sales(6000, n_shops=60)
    assert answered_rmse(y, replay(X, y, max_abstention=0.3), 4000) < 0.3


def test_endless_new_categories_take_no_more_memory_and_are_answered():
    X, y = data_h(4000)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(order=[f"no{i}" for i in range(4000)])
    model = OnlineRejectingRegressor(max_abstention=0.2).fit(frame[:1000], y[:1000])
    size = len(pickle.dumps(model))
    said = model.partial_fit_predict(frame[1000:], y[1000:])
    assert said.abstain.mean() == pytest.approx(0.2, abs=0.03)
    assert len(pickle.dumps(model)) < size + 1000


def test_categories_in_use_outlast_a_flood_of_new_ones():
    rng = np.random.default_rng(0)
    regular = (np.arange(4000) % 2 == 0) & (np.arange(4000) >= 1000)
    shop = np.where(regular, rng.integers(3, size=4000), 3 + np.arange(4000))
    y = np.where(regular, shop, 1) + rng.normal(0, 0.1, 4000)
    said = replay(pd.DataFrame({"shop": shop.astype(str)}), y, WindowedKNeighborsRegressor())
    assert np.sqrt(np.mean((y - said.prediction)[regular][-300:] ** 2)) < 0.15


def test_a_column_that_starts_empty_may_hold_anything_later():
    X, y = sales(2000)
    dicts = X.to_dict("records")
    model = OnlineRejectingRegressor(max_abstention=0.3).partial_fit(
        dicts[0] | {"shop": None}, y[0]
    )
    assert np.isfinite(model.predict(dicts[:3])).all()
    assert answered_rmse(y[1:], model.partial_fit_predict(dicts[1:], y[1:]), 1500) < 0.16


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"price": "dear"}, "numbers in column 'price'"),
        ({"when": "soon"}, "dates in column 'when'"),
        ({"price": np.inf}, "column 'price'"),
        ({"prize": 1.0}, r"keys \['prize'\]"),
        ([{"price": 1.0}, [1.0]], "must not mix"),
    ],
)
def test_a_bad_dict_is_named_and_changes_nothing(row, message):
    model = OnlineRejectingRegressor().fit(*sales(30))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.decide(row)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("day", [24, 96])
def test_daily_and_weekly_cycles_are_found_without_a_clock(day):
    rng = np.random.default_rng(0)
    t = np.arange(100 * day)
    daily = 3 * np.sin(2 * np.pi * t / day) + rng.normal(0, 0.5, day)[t % day]
    y = daily * np.where(t // day % 7 < 5, 1, 0.3) + rng.normal(0, 0.2, len(t))
    model = OnlineRejectingRegressor(max_abstention=0, delay=day // 2)
    said = model.partial_fit_predict(rng.normal(size=(len(t), 1)), y)
    assert model._journal_.stream.pool.regressor.seasons.state.cycle == day
    assert answered_rmse(y, said, 60 * day) < 0.27


def test_what_was_learned_thousands_of_rows_ago_is_remembered():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5100, 2))
    X[2500:5000, 0] /= 2
    X[5000:, 0] = 0.6 + 0.4 * X[5000:, 0]
    y = np.sin(6 * X[:, 0]) * (1 + X[:, 1]) + rng.normal(0, 0.05, 5100)
    model = OnlineRejectingRegressor().fit(X[:5000], y[:5000])
    assert np.sqrt(np.mean((model.predict(X[5000:]) - y[5000:]) ** 2)) < 0.5 * np.sqrt(
        np.mean(y[5000:] ** 2)
    )


def interleaved(sizes, n, shuffled):
    """Series of these sizes with their own dynamics: each row's series, last value and label."""
    rng = np.random.default_rng(0)
    series = np.tile(np.arange(len(sizes)), n)
    series = rng.permutation(series) if shuffled else series
    last, y = np.empty((2, len(series)))
    for i, size in enumerate(sizes):
        values = size * (10 + lfilter([1], [1, -rng.uniform(0.8, 0.99)], rng.normal(size=n + 1)))
        last[series == i], y[series == i] = values[:-1], values[1:]
    return series, last, y


@pytest.mark.parametrize("as_text", [False, True])
def test_series_of_unlike_sizes_each_do_as_well_as_their_last_value(as_text):
    series, last, y = interleaved([1, 30, 1000], 1000, shuffled=False)
    X = pd.DataFrame({"id": series.astype(str) if as_text else series, "last": last})
    error = y - replay(X, y).prediction
    for i in range(3):
        own = (series == i) & (np.arange(len(y)) >= 1000)
        assert np.mean(error[own] ** 2) < 1.15**2 * np.mean((y - last)[own] ** 2)


def test_many_series_are_each_as_accurate_as_alone():
    series, _, y = interleaved(np.geomspace(1, 100, 20), 600, shuffled=True)
    noise = np.random.default_rng(1).normal(size=len(y))
    X = pd.DataFrame({"meter": [f"m{i}" for i in series], "noise": noise})
    together = y - replay(X, y).prediction
    for i in range(20):
        own = series == i
        alone = y[own] - replay(noise[own, None], y[own]).prediction
        assert np.mean(together[own][300:] ** 2) < 1.15**2 * np.mean(alone[300:] ** 2)


def test_a_split_stream_is_the_same_however_it_is_cut_stored_or_swept():
    series, last, y = interleaved([1, 30, 1000], 300, shuffled=True)
    X, parameters = np.column_stack([series, last]), {"max_abstention": 0.2, "delay": 3}
    expected, model, parts = replay(X, y, **parameters), OnlineRejectingRegressor(**parameters), []
    for rows in np.split(np.arange(900), [5, 127, 130, 400, 401, 700]):
        next_one = model.predict(X[rows[:1]]) if parts else None
        parts.append(model.partial_fit_predict(X[rows], y[rows]))
        assert next_one is None or next_one == parts[-1].prediction[0]
        model = pickle.loads(pickle.dumps(model))
    assert model._journal_.stream.series.column == 0
    assert_same(joined(parts), expected)
    assert_array_equal(sweep_rejectors(model, X, y, ["risk"])["score"][0], expected.score)


def test_a_polars_duration_is_in_seconds_at_every_call():
    X, y = data_h(300)
    waits = [timedelta(seconds=round(100 * value)) for value in X[:, 0]]
    frame = pl.DataFrame({"wait": waits, "depth": X[:, 1]})
    model = OnlineRejectingRegressor().fit(frame[:250], y[:250])
    assert np.abs(model.predict(frame[250:]) - 2 * X[250:, 0]).mean() < 0.15


def test_an_empty_column_of_floats_leaves_a_date_a_date():
    days = [datetime(2025, 1, 1).date() + timedelta(day) for day in range(3)]
    frame = pl.DataFrame({"day": days, "later": pl.Series([None] * 3, dtype=pl.Float64)})
    model = OnlineRejectingRegressor().fit(frame, [1, 2, 3])
    assert model._journal_.stream.reader.kinds[0] == "time"
