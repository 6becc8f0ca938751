"""Inputs of any type: as the wrapped model gets them, and as numbers for the risk model."""

from collections import Counter
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils.validation import check_array, validate_data

from skreject._batch.rows import Indices
from skreject._data import LARGEST_VALUE, Floats, check_features

# This many of a column's most common categories get a column of their own.
N_INDICATORS = 12
N_WORD_COLUMNS = 16
# An unknown category is strange if no more than this share of the training rows were one of a kind.
NOVELTY_RATE = 0.01
# So few categories could all be one of a kind only because there are few rows.
FEW_CATEGORIES = 20


def check_table(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """Return `X` as a data frame, unchanged, or as an array. One axis of text is documents.

    With `reset`, record the number and names of the features on `estimator`; otherwise compare.
    """
    if issparse(X):
        raise TypeError(
            f"X must be dense; got a sparse {type(X).__name__}. Put the step that makes it sparse "
            "inside the wrapped Pipeline."
        )
    native = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        if 0 in native.shape:
            raise ValueError(f"X must have at least one row and column; got shape {native.shape}.")
        return validate_data(estimator, X, reset=reset, skip_check_array=True)

    array = np.asarray(X)
    if array.dtype.kind in "US":
        # NumPy would turn the numbers beside the text into text too.
        array = np.asarray(X, dtype=object)
    if array.dtype != object or array.ndim != 2 or not array.size:
        if array.ndim == 1 and _has_text(array) and (reset or not _has_columns(estimator)):
            return X if isinstance(native, nw.Series) else array
        numbers = check_features(estimator, X if np.ma.isMaskedArray(X) else array, reset=reset)
        # Integers stay integers, since the model may read them as categories.
        return array if array.dtype.kind in "iu" and not np.ma.isMaskedArray(X) else numbers
    return validate_data(estimator, array, reset=reset, skip_check_array=True)


def take_rows(X: Any, rows: Indices) -> Any:
    """A copy of some rows of a checked table, by position."""
    if isinstance(X, np.ndarray):
        return X[rows]
    return nw.from_native(X, eager_only=True, allow_series=True)[rows].to_native()


class Column(NamedTuple):
    """One column: floats with NaN, or strings with None."""

    name: Any
    values: NDArray[Any]
    is_time: bool = False


def read_columns(X: Any) -> list[Column]:
    """The columns of a checked table."""
    if isinstance(X, np.ndarray):
        return [_read_array(j, values) for j, values in enumerate(X.reshape(len(X), -1).T)]
    native = nw.from_native(X, eager_only=True, allow_series=True)
    # One conversion is much faster than one per column.
    if isinstance(native, nw.DataFrame) and all(t.is_numeric() for t in native.schema.dtypes()):
        numbers = np.asarray(X)
        if numbers.dtype.kind in "fiu":
            return list(map(_read_array, native.columns, numbers.T))
    series = [native] if isinstance(native, nw.Series) else native.iter_columns()
    return [_read_series(column) for column in series]


class Text(NamedTuple):
    """What was learned of a column of categories or free text."""

    codes: dict[str | None, int]  # the values that came more than once, the most common first
    known: frozenset[str | None] | None  # None where new values are ordinary
    is_free: bool

    @classmethod
    def fit(cls, values: NDArray[Any]) -> Self:
        """Learn from the strings of the training rows."""
        counts = Counter(values)
        repeated = sorted((v for v in counts if counts[v] > 1), key=lambda v: (-counts[v], repr(v)))
        novelty = (len(counts) - len(repeated)) / len(values)
        return cls(
            {value: code for code, value in enumerate(repeated)},
            frozenset(counts) if novelty <= NOVELTY_RATE else None,
            novelty > 0.5 and len(counts) > FEW_CATEGORIES,
        )

    def encode(self, values: NDArray[Any]) -> Floats:
        """A few numeric columns that tell the values apart."""
        if self.is_free:
            words = [(value or "").lower().split() for value in values]
            hasher = FeatureHasher(N_WORD_COLUMNS, input_type="string", alternate_sign=False)
            return np.column_stack([list(map(len, words)), hasher.transform(words).toarray()])
        code = np.array([self.codes.get(value, len(self.codes)) for value in values], np.float64)
        indicators = code[:, None] == np.arange(min(len(self.codes), N_INDICATORS))
        return np.column_stack([code, indicators])


class Encoded(NamedTuple):
    """A table as numbers."""

    features: Floats  # may hold NaN
    ranged: Floats  # the columns whose range marks the training data
    unknown: NDArray[np.bool_]  # the rows with a category that is clearly new


class Encoder(NamedTuple):
    """Turns the columns of a table into numbers."""

    texts: dict[int, Text]
    ranged: list[int]
    n_columns: int

    @classmethod
    def fit(cls, columns: list[Column]) -> Self:
        """Learn from the training rows."""
        texts = {j: Text.fit(c.values) for j, c in enumerate(columns) if c.values.dtype == object}
        # New rows always lie past the training dates, from which a model reads hour or weekday.
        ranged = [j for j, c in enumerate(columns) if j not in texts and not c.is_time]
        return cls(texts, ranged, len(columns))

    def encode(self, columns: list[Column]) -> Encoded:
        """Encode rows, each on its own."""
        if len(columns) != self.n_columns:
            raise ValueError(f"X must have {self.n_columns} column(s); got {len(columns)}.")
        blocks = []
        unknown = np.zeros(len(columns[0].values), bool)
        for j, (name, values, _) in enumerate(columns):
            if j in self.texts:
                text = self.texts[j]
                values = values if values.dtype == object else _to_strings(values)
                blocks.append(text.encode(values))
                if text.known is not None:
                    unknown |= [value not in text.known for value in values]
            else:
                blocks.append(_to_numbers(name, values))
        ranged = np.column_stack([np.empty((len(unknown), 0)), *(blocks[j] for j in self.ranged)])
        return Encoded(np.column_stack(blocks), ranged, unknown)


def _has_columns(estimator: Any) -> bool:
    return hasattr(estimator, "n_features_in_")


def _has_text(values: NDArray[Any]) -> bool:
    return values.dtype == object and any(isinstance(value, str | bytes) for value in values)


def _read_series(series: Any) -> Column:
    if series.dtype in (nw.Date, nw.Datetime, nw.Duration):
        is_time = series.dtype != nw.Duration
        ticks = series.dt.timestamp("us") if is_time else series.dt.total_microseconds()
        numbers = ticks.cast(nw.Float64).to_numpy()
        return Column(series.name, np.where(series.is_null().to_numpy(), np.nan, numbers), is_time)
    values = series.to_numpy()
    if values.dtype.kind in "OUS":
        values = values.astype(object)
        values[series.is_null().to_numpy()] = None
    if series.dtype in (nw.Categorical, nw.Enum, nw.String):
        return Column(series.name, _to_strings(values))
    return _read_array(series.name, values)


def _read_array(name: Any, values: NDArray[Any]) -> Column:
    if not _has_text(values):
        if values.dtype.kind == "c":
            check_array(values, input_name=f"Column {name!r}")
        try:
            return Column(name, values.astype(np.float64, copy=False))
        except (TypeError, ValueError):
            # Lists, times of day and the like are the wrapped model's to accept or refuse.
            pass
    return Column(name, _to_strings(values))


def _to_strings(values: NDArray[Any]) -> NDArray[Any]:
    def spell(value: Any) -> str | None:
        if isinstance(value, float | np.floating):
            # One missing value makes floats of a column of integer categories.
            return None if np.isnan(value) else str(value).removesuffix(".0")
        return None if value is None else str(value)

    return np.array([spell(value) for value in values], dtype=object)


def _to_numbers(name: Any, values: NDArray[Any]) -> Floats:
    try:
        numbers = values.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"X must hold numbers in column {name!r}, as in fit; {error}.") from None
    wild = np.flatnonzero(np.abs(numbers) > LARGEST_VALUE)
    if wild.size:
        raise ValueError(
            f"X must not contain infinity or a value beyond ±{LARGEST_VALUE:g}; got "
            f"{numbers[wild[0]]} in row {wild[0]}, column {name!r}."
        )
    return numbers
