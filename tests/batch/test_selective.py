import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks
from skreject._batch.selective.nearby import Memory
from skreject._batch.selective.wrapped import consult

from skreject import SelectiveRegressor, UnmetTargetWarning, calibrate
from skreject.metrics import selective_rmse
from tests.online.streams import data_h

X, y = data_h()
X_new, y_new = data_h(2000, seed=1)
noisy = X_new[:, 1] >= 0.5


def selective(estimator=None, **params):
    return SelectiveRegressor(Ridge() if estimator is None else estimator, random_state=0, **params)


def parts(model, X):
    said = model._assess(X)
    return said.prediction, said.std, said.score


def assert_same(model, X, other, X_other=None, **tolerance):
    for mine, theirs in zip(
        parts(model, X), parts(other, X if X_other is None else X_other), strict=True
    ):
        assert_allclose(mine, theirs, **{"atol": 1e-9} | tolerance)


@parametrize_with_checks([SelectiveRegressor(Ridge())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


MODELS = [
    Ridge(),
    RandomForestRegressor(20, random_state=0),
    ExtraTreesRegressor(20, random_state=0),
    BaggingRegressor(Ridge(), random_state=0),
    HistGradientBoostingRegressor(max_iter=30, random_state=0),
    LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1, random_state=0),
    GaussianProcessRegressor(alpha=0.1),
    TransformedTargetRegressor(
        RandomForestRegressor(10, random_state=0), transformer=StandardScaler()
    ),
    GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 10]}, cv=2),
]


@pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)
def test_keeps_the_predictions_and_refuses_the_noisy_half(estimator):
    model = selective(estimator, max_abstention=0.5).fit(X, y)
    assert_allclose(model.predict(X_new), clone(estimator).fit(X, y).predict(X_new), atol=1e-9)
    abstain = model.predict_abstain(X_new)
    assert abs(abstain.mean() - 0.5) < 0.06
    assert np.mean(abstain == noisy) > 0.88
    assert 0.9 < np.mean(np.abs(y_new - model.predict(X_new)) < 2 * model.predict_std(X_new)) < 0.99


def test_the_deviation_is_the_noise():
    std = selective().fit(*data_h(3000)).predict_std(X_new)
    assert_allclose([np.median(std[~noisy]), np.median(std[noisy])], [0.05, 0.5], rtol=0.15)


def test_each_output_has_its_own_deviation():
    X, y = data_h(2000)
    other = np.random.default_rng(2).normal(0, np.where(X[:, 1] < 0.5, 0.4, 0.1))
    std = selective().fit(X, np.column_stack([y, other])).predict_std(X_new)
    medians = [np.median(std[~noisy], axis=0), np.median(std[noisy], axis=0)]
    assert_allclose(medians, [[0.05, 0.4], [0.5, 0.1]], rtol=0.25)


def test_with_no_target_it_refuses_where_the_loss_is_over_twice_the_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    even = selective().fit(X, rng.normal(size=2000))
    assert even.predict_abstain(X_new).mean() < 0.01
    patchy = selective().fit(X, rng.normal(0, np.where(X[:, 1] > 0.8, 5, 1)))
    assert np.mean(patchy.predict_abstain(X_new) == (X_new[:, 1] > 0.8)) > 0.96


def test_the_rate_holds_although_the_final_model_saw_more_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(12_000, 2))
    y = np.sin(9 * X[:, 0]) + np.sin(9 * X[:, 1])
    model = selective(KNeighborsRegressor(1), max_abstention=0.3, cv=2).fit(X[:4000], y[:4000])
    assert abs(model.predict_abstain(X[4000:]).mean() - 0.3) < 0.04


def test_the_rate_holds_where_nothing_tells_of_risk():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(12_000, 3)), rng.normal(size=12_000)
    model = selective(max_abstention=0.3).fit(X[:6000], y[:6000])
    assert abs(model.predict_abstain(X[6000:]).mean() - 0.3) < 0.02


def test_rows_outside_the_data_count_toward_the_rate():
    # One group in five lies far from all the others, and so will new rows.
    groups = np.arange(400) % 5
    far = np.column_stack([X, groups == 0])
    model = selective(max_abstention=0.3).fit(far, y, groups=groups)
    inside = model.predict_abstain(np.column_stack([X_new, np.zeros(2000)])).mean()
    assert abs(0.2 + 0.8 * inside - 0.3) < 0.06


def test_max_rmse():
    model = selective(max_rmse=0.2).fit(*data_h(2000))
    assert model.targets_met_
    assert 0.14 < selective_rmse(y_new, model.predict(X_new), model.score_samples(X_new)) < 0.21


def test_an_unmet_target_warns_and_takes_the_cap():
    with pytest.warns(UnmetTargetWarning, match="max_rmse=0.01"):
        model = selective(max_rmse=0.01, max_abstention=0.2).fit(X, y)
    assert not model.targets_met_
    assert abs(model.predict_abstain(X_new).mean() - 0.2) < 0.06


def test_calibrate_equals_a_fit_with_those_targets():
    model = calibrate(selective().fit(X, y).set_params(max_abstention=0.3))
    assert_same(model, X_new, selective(max_abstention=0.3).fit(X, y))


def test_rows_outside_the_data_are_refused_unless_switched_off():
    far = [[0.5, -3.0], [1e6, 1e6], [1e90, -1e90]]
    model = selective(max_abstention=0.01).fit(X, y)
    assert model.score_samples(far).max() < min(0, model.score_samples(X_new).min())
    assert np.isfinite(model._assess(far).std).all()
    assert not selective(refuse_outside=False).fit(X, y).predict_abstain(far)[0]
    assert not selective(max_abstention=0).fit(X, y).predict_abstain(far).any()


@pytest.mark.parametrize(("scale", "origin"), [(1e4, 1e6), (1e-4, 0), (1e30, 0), (1e-30, 1e-29)])
@pytest.mark.parametrize("decimals", [1, 15])
def test_units_and_origin_change_nothing(scale, origin, decimals):
    def convert(X):
        return X.round(decimals) * [scale, 3.7] + [origin, -40]

    estimator = make_pipeline(StandardScaler(), LinearRegression())
    plain = selective(estimator, max_abstention=0.3).fit(X.round(decimals), y)
    moved = clone(plain).fit(convert(X), y * scale + origin)
    _, std, score = parts(plain, X_new.round(decimals))
    assert_allclose(moved.score_samples(convert(X_new)), score, atol=1e-6)
    assert_allclose(moved.predict_std(convert(X_new)), std * scale, rtol=1e-6)


def test_a_row_is_judged_alone(monkeypatch):
    model = selective(ExtraTreesRegressor(5)).fit(X.round(1), y)
    together = model.score_samples(X_new[:40])
    assert_array_equal([model.score_samples([row])[0] for row in X_new[:40]], together)
    monkeypatch.setattr("skreject._batch.selective.regressor.CHUNK_ROWS", 7)
    assert_array_equal(model.score_samples(X_new[:40]), together)


def test_a_seed_reaches_the_model_and_jobs_and_pickles_change_nothing():
    model = selective(RandomForestRegressor(5)).fit(X, y)
    assert model.estimator.random_state is None
    with joblib.parallel_config("threading"):
        assert_same(model, X_new, clone(model).set_params(n_jobs=2).fit(X, y))
    assert_same(model, X_new, pickle.loads(pickle.dumps(model)))


def test_inputs_are_neither_changed_nor_kept():
    X_given, y_given = X.copy(), y.copy()
    model = selective(KNeighborsRegressor(algorithm="brute")).fit(X_given, y_given)
    X_given[:], y_given[:] = 0, 0
    assert_same(model, X_new, clone(model).fit(X, y))


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.int32),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(object),
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).astype("Int64"),
        lambda X: pl.DataFrame(X, orient="row"),
    ],
)
def test_containers_give_the_clean_result(hold):
    whole = np.round(X * 100)
    model = selective().fit(hold(whole), y.tolist())
    assert_same(model, hold(whole), selective().fit(whole, y), whole)


def test_outputs_are_shaped_like_y():
    model = selective(RandomForestRegressor(3)).fit(X, y[:, None])
    assert [part.shape for part in parts(model, X[:1])] == [(1, 1), (1, 1), (1,)]


@pytest.mark.parametrize("n_rows", [2, 3, 4, 7, 12])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_few_rows(n_rows, frozen):
    estimator = FrozenEstimator(Ridge().fit(X, y)) if frozen else Ridge()
    _, std, score = parts(selective(estimator).fit(X[:n_rows], y[:n_rows]), X_new[:50])
    assert np.isfinite(score).all()
    assert 0.005 < std.min() <= std.max() < 20


@pytest.mark.parametrize("labels", [np.full(400, 3.0), np.zeros(400), X @ [1.0, 2.0]])
def test_an_exact_model_answers_everything(labels):
    model = selective(LinearRegression()).fit(X, labels)
    assert not model.predict_abstain(X_new).any()
    assert 0 < model.predict_std(X_new).min() <= model.predict_std(X_new).max() < 1e-6


def test_one_wild_label_does_not_blind_the_risk_model():
    labels = np.append(1e8, y[1:])
    model = selective(QuantileRegressor(alpha=0), max_abstention=0.5).fit(X, labels)
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88
    assert np.median(model.predict_std(X_new)[~noisy]) < 0.15


def test_missing_values_tell_of_risk_if_the_model_takes_them():
    def gappy(X):
        return np.column_stack([X[:, 0], np.where(X[:, 1] < 0.5, 1.0, np.nan), X[:, 0] * np.nan])

    model = selective(LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1), max_abstention=0.5)
    assert np.mean(model.fit(gappy(X), y).predict_abstain(gappy(X_new)) == noisy) > 0.93
    with pytest.raises(ValueError, match="NaN"):
        selective().fit(gappy(X), y)


class Breaks(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.where(X[:, 0] > 0.9, np.nan, 2 * X[:, 0])


def test_a_non_finite_prediction_is_refused_and_counts_toward_the_rate():
    model = selective(Breaks(), max_abstention=0.3).fit(X, y)
    assert all(np.isfinite(part).all() for part in parts(model, X_new))
    assert model.predict_abstain(X_new)[X_new[:, 0] > 0.9].all()
    assert abs(model.predict_abstain(X_new).mean() - 0.3) < 0.06


def test_the_spread_of_each_kind_of_model():
    rows = X_new[:20]
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    spread = np.std([tree.predict(rows) for tree in forest], axis=0)
    assert_allclose(consult(forest, rows).spread, spread)
    voting = VotingRegressor([("a", Ridge()), ("b", DummyRegressor())]).fit(X, y)
    assert_allclose(consult(voting, rows).spread, voting.transform(rows).std(axis=1))
    process = make_pipeline(StandardScaler(), GaussianProcessRegressor(alpha=0.1)).fit(X, y)
    assert_allclose(consult(process, rows).spread, process.predict(rows, return_std=True)[1])
    scaled = TransformedTargetRegressor(forest, func=lambda y: y / 8, inverse_func=lambda y: y * 8)
    assert_allclose(consult(scaled.fit(X, y), rows).spread, spread)


class Oracle(Breaks):
    """It knows the noise, which depends on the inputs in a way that nothing could learn."""

    def predict(self, X, return_std=False):
        return np.zeros(len(X)), np.where(X[:, 0] * 1e6 % 1 < 0.5, 0.1, 1.0)


def test_the_models_own_spread_is_used():
    labels = np.random.default_rng(5).normal(*Oracle().predict(X))
    model = selective(Oracle(), max_abstention=0.5).fit(X, labels)
    assert np.mean(model.predict_abstain(X_new) == (Oracle().predict(X_new)[1] == 1)) > 0.9


def test_a_frozen_model_is_not_fitted_again():
    ridge = Ridge().fit(*data_h(50, seed=3))
    before = pickle.dumps(ridge)
    model = selective(FrozenEstimator(ridge), max_abstention=0.5).fit(X, y, np.ones(400))
    assert pickle.dumps(ridge) == before
    assert_array_equal(model.predict(X_new), ridge.predict(X_new))
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.9
    with pytest.raises(ValueError, match="1 output"):
        model.fit(X, X)


# Text


def with_site(X):
    return pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] < 0.5, "calm", "wild")})


def text_pipeline(text="site", number="x", last=None):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [text]), (SimpleImputer(), [number])
    )
    return make_pipeline(columns, Ridge() if last is None else last)


class Spy(RegressorMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append((X, y))
        self.model_ = text_pipeline().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_a_pipeline_gets_the_frame_intact_and_split_by_position():
    frame = with_site(X[:60]).astype({"site": "category"}).set_axis(range(100, 160))
    frame.loc[107, "x"] = np.nan
    labels = pd.Series(y[:60], index=range(159, 99, -1))
    model = selective(Spy()).fit(frame, labels)
    assert sorted(len(part) for part, _ in Spy.seen) == [48] * 5 + [60]
    for part, part_labels in Spy.seen:
        pd.testing.assert_frame_equal(part, frame.loc[part.index])
        assert_array_equal(part_labels, y[part.index - 100])
    assert_allclose(model.predict(frame), text_pipeline().fit(frame, y[:60]).predict(frame))


@pytest.mark.parametrize(
    ("hold", "names"),
    [
        (lambda frame: frame, ("site", "x")),
        (lambda frame: frame.astype({"site": "category"}), ("site", "x")),
        (lambda frame: frame.convert_dtypes(), ("site", "x")),
        (lambda frame: pl.DataFrame(frame.to_dict("list")), ("site", "x")),
        (lambda frame: frame.to_numpy().tolist(), (1, 0)),
    ],
)
def test_a_text_column_tells_of_risk_and_an_unknown_category_is_refused(hold, names):
    model = selective(text_pipeline(*names), max_abstention=0.5).fit(hold(with_site(X)), y)
    assert np.mean(model.predict_abstain(hold(with_site(X_new))) == noisy) > 0.95
    new = pd.DataFrame({"x": [0.5, 0.5], "site": ["calm", "mars"]})
    assert_array_equal(model.predict_abstain(hold(new)), [False, True])


def test_new_names_and_later_dates_are_not_strange():
    def frame(X, start):
        rows = np.arange(start, start + len(X))
        days = pd.Series(pd.to_datetime(rows, unit="D", utc=True)).mask(rows % 50 == 0)
        return with_site(X).assign(name=[f"part {i}" for i in rows], day=days, wait=days.diff())

    model = selective(text_pipeline(), max_abstention=0.5).fit(frame(X, 0), y)
    assert np.mean(model.predict_abstain(frame(X_new, 400)) == noisy) > 0.8


@pytest.mark.parametrize("hold", [list, pd.Series])
def test_documents(hold):
    def documents(X):
        return hold([f"{'hazy' if b >= 0.5 else 'clear'} day number {a:.6f}" for a, b in X])

    estimator = make_pipeline(TfidfVectorizer(), RandomForestRegressor(3, max_depth=2))
    model = selective(estimator, max_abstention=0.5).fit(documents(X), y - 2 * X[:, 0])
    assert np.mean(model.predict_abstain(documents(X_new)) == noisy) > 0.9


# Weights, groups and splitters


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline("passthrough", make_pipeline(model)),
        lambda model: TransformedTargetRegressor(make_pipeline(model)),
        lambda model: GridSearchCV(model, {"alpha": [1.0]}, cv=2),
        lambda model: VotingRegressor([("ridge", model)]),
    ],
)
def test_weights_reach_the_model(wrap):
    weight = np.where(y > 1, 5.0, 0.2)
    model = selective(wrap(Ridge())).fit(X, y, weight)
    assert_allclose(model.predict(X_new), Ridge().fit(X, y, weight).predict(X_new))


def test_weights_reach_the_model_of_every_fold():
    labels = np.tile([0.0, 10.0], 200)
    model = selective(DummyRegressor()).fit(X, labels, np.where(labels == 0, 1, 1e-9))
    assert_allclose(np.sort(model._held_out_.loss), np.repeat([0, 100], 200), atol=1e-5)


def test_weights_reach_the_model_under_metadata_routing():
    weight = np.where(y > 1, 5.0, 0.2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        model = selective(pipeline).fit(X, y, weight)
    assert_allclose(model.predict(X_new), Ridge().fit(X, y, weight).predict(X_new))


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(),
        make_pipeline(KNeighborsRegressor()),
        StackingRegressor([("knn", KNeighborsRegressor())]),
    ],
)
def test_weights_that_cannot_reach_the_model_raise(estimator):
    with pytest.raises((TypeError, ValueError), match=r"sample.weight"):
        selective(estimator).fit(X, y, np.ones(400))


def test_the_rate_is_a_share_of_the_weight():
    model = selective(max_abstention=0.1).fit(X, y, np.where(X[:, 1] < 0.5, 9, 1))
    assert abs(model.predict_abstain(X_new).mean() - 0.5) < 0.1


def test_the_expected_loss_is_weighted():
    rng = np.random.default_rng(4)
    X = rng.uniform(size=(2000, 2))
    wide = rng.random(2000) < 0.5
    labels = rng.normal(0, np.where(wide & (X[:, 1] > 0.5), 3, 1))
    std = selective().fit(X, labels, np.where(wide, 1e-3, 1)).predict_std(X_new)
    assert np.median(std[noisy]) < 1.2 * np.median(std[~noisy])


def test_rows_without_weight_change_nothing():
    padded = selective().fit(
        np.vstack([X * 50, X]), np.append(-y, y), np.repeat([0.0, 1.0], len(y))
    )
    assert_same(padded, np.vstack([X_new, X * 50]), selective().fit(X, y))


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_groups_keep_near_copies_from_flattering_the_model(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 6)
    X = rng.uniform(size=(150, 2))[groups] + rng.normal(0, 1e-4, (900, 2))
    y = rng.normal(size=150)[groups]
    model = selective(KNeighborsRegressor(1), max_rmse=0.6, cv=cv)
    with pytest.warns(UnmetTargetWarning):
        model.fit(X, y, groups=[f"mix {group}" for group in groups])
    assert 1.1 < np.median(model.predict_std(X_new)) < 1.7
    assert model.set_params(cv=5).fit(X, y).targets_met_


@pytest.mark.parametrize(
    ("cv", "n_held_out"),
    [
        (TimeSeriesSplit(3), 300),
        (KFold(4), 400),
        (RepeatedKFold(n_splits=2, n_repeats=3, random_state=0), 400),
        (ShuffleSplit(1, test_size=0.5, random_state=0), 200),
        ([(np.arange(100), np.arange(100, 400))], 300),
    ],
)
def test_any_splitter(cv, n_held_out):
    model = selective(cv=cv, max_abstention=0.5).fit(X, y)
    assert len(model._held_out_.risk) == n_held_out
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88


def test_the_risk_model_takes_a_sample_of_many_rows(monkeypatch):
    monkeypatch.setattr("skreject._batch.selective.folds.RISK_ROWS", 300)
    model = selective(max_abstention=0.5).fit(*data_h(1000))
    assert len(model._held_out_.risk) == 300
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88


@pytest.mark.parametrize("n_rows", [2, 5, 60])
@pytest.mark.parametrize("unit_size", [1, 2])
def test_a_row_is_never_its_own_neighbor(n_rows, unit_size):
    n_rows *= unit_size
    points, rows = X[:n_rows].round(0), np.arange(n_rows)
    unit = rows // unit_size
    memory = Memory(np.arange(2), np.ones(2), points)
    distance, index = memory.apart(rows, unit, np.random.default_rng(0))
    assert (unit[index] != unit[:, None]).all()
    assert_allclose(distance, np.linalg.norm(points[index] - points[:, None], axis=2))


def test_a_search_passes_over_copies_that_it_could_never_return():
    points = np.vstack([X.round(0), X[:5]])
    memory = Memory(np.arange(2), np.ones(2), points)
    assert memory._search.tree.n == 4 * 11 + 5
    distance, index = memory.apart(np.arange(400), np.arange(405), np.random.default_rng(0))
    assert not distance.any()
    assert (points[index] == points[:400, None]).all()
    assert (np.diff(np.sort(np.column_stack([np.arange(400), index]))) > 0).all()


# Errors


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", Ridge),
        ("estimator", "ridge"),
        ("estimator", LogisticRegression()),
        ("estimator", SVR(kernel="precomputed")),
        ("max_abstention", 1),
        ("max_rmse", 0),
        ("cv", 1),
        ("cv", "five"),
        ("cv", []),
        ("cv", [(np.arange(400), np.arange(9))]),
        ("refuse_outside", "no"),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        selective().set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_site(X), y), r"text in the columns \['site'\]"),
        ((with_site(X).assign(x=np.inf), y), "infinity.*column 'x'"),
        ((with_site(X)[:0], y[:0]), "at least one row"),
        ((csr_array(X), y), "sparse"),
        ((X[:1], y[:1]), "1 sample"),
        ((X, y[1:]), "400 rows"),
        ((X, y, -np.ones(400)), "negative"),
        ((X, y, None, np.zeros(400)), "1 group"),
    ],
)
def test_bad_data_leaves_the_model_as_it_was(arguments, message):
    model = selective().fit(X[:50], y[:50])
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


def test_columns_must_be_as_in_fit():
    frame = with_site(X)
    model = selective(text_pipeline()).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["site", "x"]])
    with pytest.raises(ValueError, match="numbers in column 'x'"):
        model.predict(frame.assign(x="high"))
