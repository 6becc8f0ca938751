"""Data as users hold it gives the clean result; bad data and parameters give a clear error."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import clone
from sklearn.linear_model import Ridge

import skreject
from skreject import rejectors
from tests.contract import models
from tests.contract.models import CLASSES, assert_agree, fit, fitted, outputs

# Whole numbers, which every type holds exactly.
X, y = np.round(100 * models.X[:120]), np.round(40 * models.y[:120])
NAMES = ["speed", "load"]
FRAME = pd.DataFrame(X, columns=NAMES)
every_class = pytest.mark.parametrize("name", CLASSES)


def model_of(name):
    model = clone(CLASSES[name])
    return model.set_params(tolerance=12) if name == "certified" else model


def pandas_of(values, **options):
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, **options)


def read_only(values):
    return np.broadcast_to(values, values.shape)


HOLDERS = {
    "list": np.ndarray.tolist,
    "integers": lambda values: values.astype(np.int16),
    "float32": lambda values: values.astype(np.float32),
    "big_endian": lambda values: values.astype(">f8"),
    "objects": lambda values: values.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=0)[::2],
    "read_only": read_only,
    "odd_index": lambda values: pandas_of(values, index=np.arange(len(values))[::-1] // 2),
    "nullable": lambda values: pandas_of(values).astype("Int64"),
    "polars": lambda values: (
        pl.Series(values) if values.ndim == 1 else pl.DataFrame(values, NAMES, orient="row")
    ),
}
GAPPY = np.where(np.arange(X.size).reshape(X.shape) % 7 == 0, np.nan, X)
GAP_HOLDERS = {
    "none": lambda values: np.where(np.isnan(values), None, values).tolist(),
    "masked": lambda values: np.ma.array(np.nan_to_num(values).astype(int), mask=np.isnan(values)),
    "nullable": lambda values: pd.DataFrame(values, columns=NAMES).astype("Int64"),
    "polars": lambda values: pl.DataFrame(values, NAMES, orient="row").fill_nan(None),
}


@cache
def clean(name, gaps=False):
    rows = GAPPY if gaps else X
    return outputs(fit(model_of(name), rows, y), rows)


@cache
def fitted_on_frame(name):
    return fit(model_of(name), FRAME, y)


@every_class
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_container_gives_the_clean_result(name, holder):
    hold = HOLDERS[holder]
    assert_agree(outputs(fit(model_of(name), hold(X), hold(y)), hold(X)), clean(name))


@every_class
@pytest.mark.parametrize("holder", GAP_HOLDERS)
def test_any_mark_of_a_missing_value_is_nan(name, holder):
    rows = GAP_HOLDERS[holder](GAPPY)
    assert_agree(outputs(fit(model_of(name), rows, y), rows), clean(name, gaps=True))


@every_class
def test_booleans_are_zero_and_one(name):
    flags, labels = X > 50, y > 40
    expected = outputs(fit(model_of(name), 1.0 * flags, 1.0 * labels), 1.0 * flags)
    for rows in (flags, pd.DataFrame(flags).astype("boolean")):
        assert_agree(outputs(fit(model_of(name), rows, labels), rows), expected)


@every_class
def test_a_column_of_labels_gives_the_same_values(name):
    said = outputs(fit(model_of(name), X, pd.DataFrame({"y": y})), X)
    assert_agree({key: values.ravel() for key, values in said.items()}, clean(name))


def spoiled(values, value):
    values = values.astype(type(value))
    values[3, ...] = value if values.ndim == 1 else [1, value]
    return values


# The arrays take the short way in, and the lists the long one.
BAD_ROWS = {
    "infinity": (spoiled(X, np.inf), "infinity.*row 3, column 1"),
    "infinity_in_a_list": (spoiled(X, -np.inf).tolist(), "infinity.*row 3, column 1"),
    "infinity_in_float32": (spoiled(X, np.inf).astype("f4"), "infinity.*row 3, column 1"),
    "infinity_among_gaps": (spoiled(GAPPY, np.inf), "infinity.*row 3, column 1"),
    "huge": (spoiled(X, -1e200), "beyond .*row 3, column 1"),
    "complex": (spoiled(X, 1j), "(?i)complex"),
    "text": ([[1.0, "high"]] * len(X), r"columns? \[?1"),
    "sparse_array": (csr_array(X), "dense"),
    "sparse_matrix": (csr_matrix(X), "dense"),
    "no_rows": (X[:0], "0 sample"),
    "no_columns": (X[:, :0], "0 feature"),
    "one_axis": (X[:, 0], "2D|2-dim"),
    "three_axes": (X[:, :, None], "dim 3"),
    "ragged": ([[1.0, 2.0], [3.0]] * 60, "inhomogeneous"),
}
OTHER_WIDTHS = {
    "narrower": (X[:, :1], "1 features.*expecting 2"),
    "wider": (np.tile(X, 2), "4 features.*expecting 2"),
    "wider_list": (np.tile(X, 2).tolist(), "4 features.*expecting 2"),
}
BAD_FRAMES = {
    "infinity": (FRAME.assign(load=np.inf), "infinity.*column 'load'"),
    "text": (FRAME.assign(load="high"), r"columns? \[?'load'"),
    "polars_text": (pl.DataFrame({"speed": X[:, 0], "load": ["a"] * 120}), r"columns? \[?'load'"),
    "no_rows": (FRAME[:0], "0 sample|at least one row"),
}
OTHER_NAMES = {
    "reordered": (FRAME[NAMES[::-1]], "same order"),
    "renamed": (FRAME.rename(columns={"load": "weight"}), "(?s)unseen.*weight.*missing.*load"),
    "dropped": (FRAME[["speed"]], "(?s)missing.*load"),
}
BAD_LABELS = {
    "nan": (spoiled(y, np.nan), "y must be finite.*row 3"),
    "missing": (pd.Series(spoiled(y, np.nan)).astype("Int64"), "y must be finite.*row 3"),
    "infinity": (spoiled(y, np.inf), "y must not contain infinity.*row 3"),
    "text": (["low"] * len(y), "y must be .*numbers"),
    "complex": (spoiled(y, 1j), "(?i)complex"),
    "dates": (y.astype(int).astype("M8[D]"), "y must be .*num"),
    "too_few": (y[:-1], "y must have 120 rows; got 119"),
    "no_outputs": (X[:, :0], "y must be .*non-empty"),
    "three_axes": (X[:, :, None], "dim 3"),
    "none": (None, "y is None"),
}
BAD_WEIGHTS = {
    "negative": (spoiled(y**2, -1.0), "negative.*row 3"),
    "zero": (0 * y, "all weights are zero"),
    "nan": (spoiled(y**2, np.nan), "finite.*row 3"),
    "too_few": (y[1:] ** 2, "120 rows"),
    "matrix": (X, r"shape \(120,\)"),
}


def cases(table):
    return pytest.mark.parametrize(("bad", "message"), table.values(), ids=table)


def calls(model, rows, labels, *, refit):
    """Each way of handing rows to a fitted model, as a method's name and its arguments."""
    found = {"fit": (rows, labels)} if refit else {}
    found |= dict.fromkeys(["predict", "score_samples", "predict_std", "decide"], (rows,))
    found |= dict.fromkeys(["partial_fit", "partial_fit_predict", "_calibrate"], (rows, labels))
    return {method: arguments for method, arguments in found.items() if hasattr(model, method)}


def assert_refused(model, calls, message):
    model = copy.deepcopy(model)
    before = pickle.dumps(model)
    for method, arguments in calls.items():
        with pytest.raises((TypeError, ValueError), match=message):
            getattr(model, method)(*arguments)
        assert pickle.dumps(model) == before, method


@every_class
@cases(BAD_ROWS)
def test_bad_rows(name, bad, message):
    # To a new fit of the network or a stream, text is a category.
    refit = not (name in ("network", "risk") and bad is BAD_ROWS["text"][0])
    assert_refused(fitted(name), calls(fitted(name), bad, y, refit=refit), message)


@every_class
@cases(OTHER_WIDTHS)
def test_another_number_of_features(name, bad, message):
    assert_refused(fitted(name), calls(fitted(name), bad, y, refit=False), message)


@every_class
@cases(BAD_FRAMES)
def test_bad_frames(name, bad, message):
    model = fitted_on_frame(name)
    refit = not (name in ("network", "risk") and message == BAD_FRAMES["text"][1])
    assert_refused(model, calls(model, bad, y, refit=refit), message)


@every_class
@cases(OTHER_NAMES)
def test_other_columns(name, bad, message):
    model = fitted_on_frame(name)
    assert_refused(model, calls(model, bad, y, refit=False), message)


@every_class
def test_an_array_in_place_of_named_columns_warns(name):
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fitted_on_frame(name).predict(X)


@every_class
@cases(BAD_LABELS)
def test_bad_labels(name, bad, message):
    found = calls(fitted(name), X, bad, refit=True)
    assert_refused(fitted(name), {k: v for k, v in found.items() if len(v) == 2}, message)


@every_class
def test_another_number_of_outputs(name):
    found = calls(fitted(name), X, X, refit=False)
    assert_refused(fitted(name), {k: v for k, v in found.items() if len(v) == 2}, "output")


@pytest.mark.parametrize("name", ["network", "selective"])
@cases(BAD_WEIGHTS)
def test_bad_weights(name, bad, message):
    assert_refused(fitted(name), {"fit": (X, y, bad)}, f"sample_weight must.*{message}")


@pytest.mark.parametrize("name", ["network", "selective"])
@pytest.mark.parametrize("bad", [y[1:], X, spoiled(y, np.nan), [None, "a"] * 60])
def test_bad_groups(name, bad):
    assert_refused(fitted(name), {"fit": (X, y, None, bad)}, "groups must")


RULES = [getattr(rejectors, name)() for name in rejectors.__all__ if name != "Rejector"]
# The network's own tests go through its parameters in the same way.
OWNERS = [*(model for name, model in CLASSES.items() if name != "network"), *RULES]


@pytest.mark.parametrize("value", ["wrong", -1.5, float("nan"), 2j, {}.keys])
@pytest.mark.parametrize(
    ("owner", "parameter"),
    [
        pytest.param(owner, parameter, id=f"{type(owner).__name__}.{parameter}")
        for owner in OWNERS
        for parameter in owner.get_params(deep=False)
    ],
)
def test_every_parameter_is_checked(owner, parameter, value):
    model = clone(owner).set_params(**{parameter: value})
    if owner in RULES:
        model = skreject.OnlineRejectingRegressor(rejector=model)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=f"{parameter} must be .*; got "):
        model.fit(X, y)
    assert vars(model) == before


@pytest.mark.parametrize("name", ["max_abstention", "n_jobs", "random_state"])
def test_a_flag_is_not_a_number(name):
    with pytest.raises(ValueError, match=f"{name} must be .*; got False"):
        skreject.SelectiveRegressor(Ridge(), **{name: False}).fit(X, y)
