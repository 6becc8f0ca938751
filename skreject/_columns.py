"""Reads the columns of users' tables as numbers, categories or times, for every estimator."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import repeat
from math import nan
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    get_polars,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
)
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from skreject._data import LARGEST_VALUE, Floats, check_features, plainly_in_range

# The kinds of column. One that holds no value at all is EMPTY, and may hold anything later.
NUMBER, CATEGORY, TIME, EMPTY = "number", "category", "time", "empty"

# Up to this many rows, taking a pandas frame apart by columns costs more than reading its cells.
CELLWISE_ROWS = 16

DAY = 86_400.0
YEAR = 365.2425 * DAY
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_SECOND = np.timedelta64(1, "s")


class Column(NamedTuple):
    """One column. NaN marks a missing value."""

    name: Any
    kind: str
    values: Floats  # numbers, seconds since 1970 in UTC, or places in `levels`
    levels: Sequence[str] = ()


class _RawColumn(NamedTuple):
    """One column as its table holds it."""

    name: Any
    values: NDArray[Any]
    declared: bool = False  # whether its type declares categories
    codes: NDArray[np.intp] | None = None  # each row's place in `values`, if those are distinct


def check_table(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """Return `X` as a data frame, unchanged, or as an array. One axis of text is documents.

    With `reset`, record the number and names of the features on `estimator`; otherwise compare.
    """
    # A frame with the names of `fit` is the usual case, and wrapping it costs as much as a row.
    if not reset and (is_pandas_dataframe(X) or is_polars_dataframe(X)) and 0 not in X.shape:
        names = X.columns if is_polars_dataframe(X) else X.columns.tolist()
        if names == list(getattr(estimator, "feature_names_in_", ())):
            return X
    if issparse(X):
        raise TypeError(
            f"X must be dense; got a sparse {type(X).__name__}. Call its toarray(), or put the "
            "step that makes it sparse inside the model that a SelectiveRegressor wraps."
        )
    native = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        if 0 in native.shape:
            raise ValueError(f"X must have at least one row and column; got shape {native.shape}.")
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X

    array = np.asarray(X)
    if array.ndim < 2 and array.size and isinstance(array.flat[0], Mapping):
        raise TypeError(
            f"{type(estimator).__name__} does not take dicts. Pass a data frame, such as "
            "pandas.DataFrame(list_of_dicts)."
        )
    if array.dtype.kind in "US":
        # NumPy would turn the numbers beside the text into text too.
        array = np.asarray(X, dtype=object)
    if array.dtype.kind in "OMm" and array.ndim == 2 and array.size:
        return validate_data(estimator, array, reset=reset, skip_check_array=True)
    if array.ndim == 1 and _has_text(array) and (reset or not hasattr(estimator, "n_features_in_")):
        return X if isinstance(native, nw.Series) else array
    numbers = check_features(estimator, X if np.ma.isMaskedArray(X) else array, reset=reset)
    # Integers stay integers, since a wrapped model may read them as categories.
    return array if array.dtype.kind in "iu" and not np.ma.isMaskedArray(X) else numbers


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """A copy of some rows of a checked table, by position."""
    if isinstance(X, np.ndarray):
        return X[rows]
    if is_pandas_dataframe(X):
        return X.take(rows)
    return nw.from_native(X, eager_only=True, allow_series=True)[rows].to_native()


def take_cells(X: Any, rows: NDArray[np.intp], j: int, donors: NDArray[np.intp]) -> Any:
    """Some `rows` of a checked table, whose column `j` comes from the rows `donors`."""
    table, other = take_rows(X, rows), take_rows(X, donors)
    if len(X.shape) == 1:
        return other
    if isinstance(X, np.ndarray):
        table[:, j] = other[:, j]
    elif is_pandas_dataframe(X):
        table.isetitem(j, other.iloc[:, j].set_axis(table.index))
    else:
        table = nw.from_native(table).with_columns(nw.from_native(other)[:, int(j)]).to_native()
    return table


def clip_columns(X: Any, columns: Any, low: Floats, high: Floats) -> Any:
    """A checked table with the numeric `columns`, by position, clipped. They keep their types."""
    if isinstance(X, np.ndarray):
        X = X.copy()
        for j, *limits in zip(columns, low, high, strict=True):
            numbers = _read(_RawColumn(j, X[:, j]), NUMBER, False).values
            X[:, j] = np.where(np.isnan(numbers), X[:, j], numbers.clip(*limits))
        return X
    if is_pandas_dataframe(X):
        # On the usual types, NumPy clips several times as fast as pandas.
        chosen = [X.iloc[:, j] for j in columns]
        if all(series.dtype in (np.float64, np.int64) for series in chosen):
            X = X.copy(deep=False)
            for j, series, *limits in zip(columns, chosen, low, high, strict=True):
                X.isetitem(j, series.to_numpy().clip(*np.array(limits, series.dtype)))
            return X
    frame = nw.from_native(X, eager_only=True)
    for j, *limits in zip(columns.tolist(), low.tolist(), high.tolist(), strict=True):
        if (series := frame[:, j]).dtype.is_numeric():
            bounds = map(int, limits) if series.dtype.is_integer() else limits
            frame = frame.with_columns(series.clip(*bounds))
    return frame.to_native()


def read_column(X: Any, j: int, kind: str, *, strict: bool) -> Column:
    """One column of a checked table, by position."""
    if isinstance(X, np.ndarray):
        return read_columns(X.reshape(len(X), -1)[:, [j]], [kind], strict=strict)[0]
    native = nw.from_native(X, eager_only=True, allow_series=True)
    series = native if isinstance(native, nw.Series) else native[:, j]
    return read_columns(series.to_native(), [kind], strict=strict)[0]


def read_columns(
    X: Any, kinds: Sequence[str] | None = None, *, strict: bool = True
) -> list[Column]:
    """The columns of a checked table, as the given `kinds` or else as what they appear to be.

    A value that cannot be read is an error if `strict`, and otherwise counts as missing.
    """
    raw = _raw_columns(X, typed=kinds is None)
    if kinds is not None and len(kinds) != len(raw):
        raise ValueError(f"X must have {len(kinds)} column(s); got {len(raw)}.")
    return [_read(column, kinds[j] if kinds else None, strict) for j, column in enumerate(raw)]


def read_numbers(X: Any) -> Floats | None:
    """A checked table as one matrix if it is plainly numbers in range. This may be `X` itself."""
    if not isinstance(X, np.ndarray):
        # To make one array, polars turns dates into numbers, and pandas into objects.
        if not is_pandas_dataframe(X):
            frame = nw.from_native(X, eager_only=True, allow_series=True)
            if isinstance(frame, nw.Series):
                return None
            if not all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
                return None
        X = np.asarray(X)
        if (
            X.dtype.kind == "f"
            and not plainly_in_range(X.ravel("K"))
            and np.fmax.reduce(np.abs(X), axis=None).item() > LARGEST_VALUE
        ):
            return None
    return X.astype(np.float64, copy=False) if X.dtype.kind in "fiub" else None


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, or pandas' or NumPy's mark of a missing value."""
    if isinstance(value, str):
        return False
    unequal = value != value
    # pandas' NA gives itself for every comparison.
    return value is None or not isinstance(unequal, bool | np.bool_) or bool(unequal)


def spell(value: Any) -> str:
    """The name of a category, the same in whatever type it is held."""
    # One missing value makes floats of a column of integers.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def to_number(value: Any) -> float:
    """One value as a number; a duration is in seconds. Raises TypeError or ValueError."""
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / (_SECOND if isinstance(value, np.timedelta64) else timedelta(0, 1)))
    return float(value)


def to_seconds(value: Any) -> float:
    """A date, a time stamp or their ISO text, as seconds since 1970. Without a zone it is UTC."""
    if isinstance(value, str) and _ISO_DATE.match(value):
        value = datetime.fromisoformat(value)
    elif not isinstance(value, datetime):
        if isinstance(value, np.datetime64):
            return float((value - np.datetime64(0, "s")) / _SECOND)
        if not isinstance(value, date):
            raise ValueError(f"{value!r} is neither a date nor ISO text")
        value = datetime(value.year, value.month, value.day)
    return (value - (_EPOCH if value.tzinfo else _NAIVE_EPOCH)).total_seconds()


def calendar(seconds: Any) -> tuple[Any, Any, Any]:
    """The share of the day gone, the weekday from Monday = 0, and the share of the year gone."""
    return seconds % DAY / DAY, (seconds // DAY + 3) % 7, seconds % YEAR / YEAR


def kind_of(values: Sequence[Any]) -> str:
    """What a column appears to be, from its distinct values without the missing ones."""
    if not len(values):
        return EMPTY
    if all(_can(to_seconds, value) for value in values):
        return TIME
    # Text of digits alone, such as a postcode, is a name and not an amount.
    digits = all(isinstance(value, str) and value.isdigit() for value in values)
    return NUMBER if not digits and all(_can(to_number, value) for value in values) else CATEGORY


def _can(convert: Any, value: Any) -> bool:
    try:
        convert(value)
    except (TypeError, ValueError):
        return False
    return True


def _has_text(values: NDArray[Any]) -> bool:
    return values.dtype == object and any(isinstance(value, str | bytes) for value in values)


def _raw_columns(X: Any, *, typed: bool) -> list[_RawColumn]:
    """The columns of a table. Only if `typed` must they say whether they declare categories."""
    if isinstance(X, np.ndarray):
        return [_RawColumn(j, values) for j, values in enumerate(X.reshape(len(X), -1).T)]
    if is_polars_dataframe(X):
        categorical = get_polars().Categorical, get_polars().Enum
        # This gives a time with a zone in UTC.
        return [
            _RawColumn(s.name, s.to_numpy(), isinstance(s.dtype, categorical))
            for s in X.get_columns()
        ]
    if not typed and is_pandas_dataframe(X) and len(X) <= CELLWISE_ROWS:
        cells = zip(X.columns.tolist(), X.to_numpy(dtype=object).T, strict=True)
        return [_RawColumn(name, values) for name, values in cells]
    native = nw.from_native(X, eager_only=True, allow_series=True)
    if isinstance(native, nw.Series):
        native = native.to_frame()
    found = []
    for series in native.iter_columns():
        dtype = series.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        values, codes = series.to_native(), None
        if is_pandas_series(values) and values.dtype.name in ("str", "string"):
            # pandas finds the distinct texts several times as fast as it makes an object of each.
            codes, values = values.factorize(use_na_sentinel=False)
        declared = isinstance(dtype, nw.Categorical | nw.Enum)
        found.append(_RawColumn(series.name, np.asarray(values), declared, codes))
    return found


def _read(column: _RawColumn, kind: str | None, strict: bool) -> Column:
    name, values, declared, codes = column
    if kind == EMPTY:
        return Column(name, EMPTY, np.full(len(values if codes is None else codes), nan))
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported; column {name!r} of X is complex.")
    if values.ndim == 1 and values.dtype.kind in "fiubmM" and not (declared and kind is None):
        own = TIME if values.dtype.kind == "M" else NUMBER
        if kind in (own, None):
            if values.dtype.kind in "mM":
                values = (values - np.datetime64(0, "s") if own == TIME else values) / _SECOND
            numbers = _in_range(name, values.astype(np.float64, copy=False))
            return Column(name, EMPTY if kind is None and np.isnan(numbers).all() else own, numbers)

    # Anything else is read one distinct value at a time.
    cells = list(values) if values.dtype.kind in "mM" else values.tolist()
    try:
        distinct = [v for v in dict.fromkeys(cells) if type(v) is str or not is_missing(v)]
    except TypeError as error:
        if strict:
            raise TypeError(
                f"Column {name!r} of X cannot be used: each argument must be a string, a number "
                f"or a date; got an {error}."
            ) from None
        return Column(name, EMPTY, np.full(len(values), nan))
    if kind is None:
        kind = CATEGORY if declared and distinct else kind_of(distinct)
        if strict and kind == CATEGORY and not declared:
            _check_no_stray_text(name, distinct)
    levels: dict[str, float] = {}
    if kind == CATEGORY:
        meaning = {value: levels.setdefault(spell(value), len(levels)) for value in distinct}
    else:
        meaning = {value: read_value(name, kind, value, strict) for value in distinct}
    numbers = np.fromiter(map(meaning.get, cells, repeat(nan)), np.float64, len(cells))
    numbers = numbers if codes is None else numbers[codes]
    return Column(name, kind, numbers if levels else _in_range(name, numbers), list(levels))


def read_value(name: Any, kind: str, value: Any, strict: bool = True) -> float:
    """One value of a column of numbers or times. One that cannot be read is NaN unless `strict`."""
    try:
        return to_seconds(value) if kind == TIME else to_number(value)
    except (TypeError, ValueError):
        if strict:
            held = "dates" if kind == TIME else "numbers"
            raise ValueError(
                f"X must hold {held} in column {name!r}, as in fit; got {value!r}."
            ) from None
        return nan


def _check_no_stray_text(name: Any, distinct: list[Any]) -> None:
    """Amounts or dates with a "?" among them would pass for categories, and lose their order."""
    for convert, held in [(to_number, "numbers"), (to_seconds, "dates")]:
        stray = [value for value in distinct if not _can(convert, value)]
        if 0 < len(stray) <= min(len(distinct) // 20, 3):
            raise ValueError(
                f"Column {name!r} of X holds {held} but also {stray}. Make those missing values, "
                "or give the column a categorical type."
            )


def _in_range(name: Any, numbers: Floats) -> Floats:
    if not plainly_in_range(numbers):
        for row in np.flatnonzero(np.abs(numbers) > LARGEST_VALUE)[:1]:
            raise ValueError(
                f"X must not contain infinity or a value beyond ±{LARGEST_VALUE:g}; got "
                f"{numbers[row]} in row {row}, column {name!r}."
            )
    return numbers
