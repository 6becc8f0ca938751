"""Reads a stream's arrays, frames and dicts as one number per column, which the engine expands."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import nan
from typing import Any, Self
from zlib import crc32

import numpy as np
from scipy.sparse import issparse

from skreject._columns import (
    CATEGORY,
    EMPTY,
    NUMBER,
    TIME,
    Column,
    check_table,
    is_missing,
    kind_of,
    read_columns,
    read_numbers,
    read_value,
    spell,
)
from skreject._data import Floats, check_features, check_range
from skreject._storage import stage

KINDS = (NUMBER, CATEGORY, TIME, EMPTY)
IS_NUMBER, IS_CATEGORY, IS_TIME, IS_EMPTY = range(4)

# A category gives this many indicators and its mean label. A time gives the sine and cosine of the
# day, the week and the year, and the weekend. A column of unknown kind keeps room for any.
# The engine tells the columns that may hold categories by their being wider than a time.
N_INDICATORS = 8
N_CALENDAR = 7
WIDTHS = {NUMBER: 1, CATEGORY: N_INDICATORS + 1, TIME: N_CALENDAR, EMPTY: N_INDICATORS + 1}


def category_key(value: Any) -> float:
    """A category as a number. A hash needs no memory, however many categories come."""
    return crc32((value if type(value) is str else spell(value)).encode(errors="replace"))


_PLAIN = {float, int, bool, np.float64}


def as_dict_rows(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """One dict, or a list of them, as a list. None for anything else."""
    # One of SciPy's sparse formats is a dict too.
    if type(X) is dict or (isinstance(X, Mapping) and not issparse(X)):
        return [X]
    return X if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping) else None


@stage("stream_table")
class TableReader:
    """The columns of a stream, which its first rows fix. An empty one gets its kind later."""

    names: list[Any]
    kinds: list[str]
    widths: list[int]

    @classmethod
    def of(cls, estimator: Any, X: Any) -> tuple[Floats, Self]:
        """Read a stream's first rows, and make its reader. Record the features on `estimator`."""
        rows = as_dict_rows(X)
        if rows is not None:
            _require_dicts(rows)
            self = cls([], [], []).with_keys(list({key: 0 for row in rows for key in row}), rows)
            if not self.names:
                raise ValueError("X must have at least one feature; got an empty dict.")
            return self.record_on(estimator).read_dicts(rows)
        table = check_table(estimator, X, reset=True)
        if np.ndim(table) != 2:
            raise ValueError("X must be a table with two axes; got a single column of text.")
        if isinstance(table, np.ndarray) and table.dtype.kind in "fiub":
            raw, kinds = np.array(table, np.float64, order="C"), [NUMBER] * table.shape[1]
        else:
            columns = read_columns(table)
            raw, kinds = _as_matrix(columns), [column.kind for column in columns]
            plain = set(kinds) <= {NUMBER, EMPTY}
            if EMPTY in kinds and plain and np.asarray(table).dtype.kind == "f":
                kinds = [NUMBER] * len(kinds)
        names = list(getattr(estimator, "feature_names_in_", range(len(kinds))))
        return raw, cls(names, kinds, [WIDTHS[kind] for kind in kinds])

    def with_keys(self, keys: list[Any], rows: Sequence[Mapping[Any, Any]]) -> Self:
        """A reader with further columns, of the kinds that these rows show."""
        kinds = [_kind_of_key(key, rows) for key in keys]
        # NaN, unlike None, says that the column holds numbers.
        kinds = [
            NUMBER if kind == EMPTY and type(rows[0].get(key)) is float else kind
            for key, kind in zip(keys, kinds, strict=True)
        ]
        widths = [WIDTHS[kind] for kind in kinds]
        return type(self)(self.names + keys, self.kinds + kinds, self.widths + widths)

    def record_on(self, estimator: Any) -> Self:
        """Set scikit-learn's attributes for these columns."""
        estimator.n_features_in_ = len(self.names)
        if all(isinstance(name, str) for name in self.names):
            estimator.feature_names_in_ = np.array(self.names, object)
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def check(self) -> None:
        """Require columns that the engine can expand within their widths."""
        for _, kind, width in zip(self.names, self.kinds, self.widths, strict=True):
            # A stream keeps the number of indicators that it began with.
            if not (width > N_CALENDAR or (width == WIDTHS[kind] and kind in (NUMBER, TIME))):
                raise ValueError(f"A column of kind {kind!r} cannot give {width} features.")

    @cached_property
    def codes(self) -> list[int]:
        """The kinds, as the engine knows them."""
        return [KINDS.index(kind) for kind in self.kinds]

    @cached_property
    def feature_columns(self) -> Any:
        """The column that each feature comes from, and -1 for the feature -1."""
        return np.append(np.repeat(np.arange(len(self.widths)), self.widths), -1)

    def feature_names(self) -> list[Any]:
        """The name of each feature, for a river model."""
        return [
            name if i == 0 and kind in (NUMBER, EMPTY) else f"{name}[{i}]"
            for name, kind, width in zip(self.names, self.kinds, self.widths, strict=True)
            for i in range(width)
        ]

    def read(self, estimator: Any, X: Any) -> tuple[Floats, Self]:
        """A new matrix for `X`, and the reader with any kinds that `X` has settled."""
        if type(X) is np.ndarray and self._all_numbers and X.dtype.kind in "fiub":
            if X.shape != self._one_row or "feature_names_in_" in estimator.__dict__:
                return check_features(estimator, X).copy(), self
            raw = X.astype(np.float64, order="C")
            check_range(raw, "X", None)
            return raw, self
        rows = as_dict_rows(X)
        if rows is not None:
            return self.read_dicts(rows)
        table = check_table(estimator, X)
        if self._all_numbers and (array := read_numbers(table)) is not None:
            raw = np.array(array, np.float64, order="C")
            check_range(raw, "X", self.names)
            return raw, self
        kinds: list[Any] = [None if kind == EMPTY else kind for kind in self.kinds]
        columns = read_columns(table, kinds)
        return _as_matrix(columns), self._with_kinds([column.kind for column in columns])

    def read_dicts(self, rows: Sequence[Mapping[Any, Any]]) -> tuple[Floats, Self]:
        """Do as `read` does, for rows in which an absent key is a missing value."""
        if len(rows) > 1:
            _require_dicts(rows)
        reader = self
        if EMPTY in self.kinds:
            pairs = zip(self.names, self.kinds, strict=True)
            reader = self._with_kinds(
                [_kind_of_key(n, rows) if k == EMPTY else k for n, k in pairs]
            )
        raw = np.array(list(map(reader._values, rows)), np.float64)
        check_range(raw, "X", self.names)
        return raw, reader

    def _values(self, row: Mapping[Any, Any]) -> list[float]:
        values = list({**self.blank, **row}.values())
        if len(values) > len(self.names):
            raise ValueError(
                f"X has the keys {[key for key in row if key not in self.blank]}, which this "
                f"stream did not begin with. Its keys are {self.names}; give None for one that "
                "has no value yet, or call fit to start a new stream."
            )
        # Plain numbers, which most values are, need no look of their own.
        plain = _PLAIN.issuperset(map(type, values))
        for j, kind in self._other_columns if plain else enumerate(self.kinds):
            if kind != NUMBER or type(values[j]) not in _PLAIN:
                values[j] = self._convert(j, values[j])
        return values

    def _convert(self, j: int, value: Any) -> float:
        if type(value) is not str and is_missing(value):
            return nan
        kind = self.kinds[j]
        return category_key(value) if kind == CATEGORY else read_value(self.names[j], kind, value)

    def _with_kinds(self, kinds: list[str]) -> Self:
        return self if kinds == self.kinds else type(self)(self.names, kinds, self.widths)

    @cached_property
    def blank(self) -> dict[Any, float]:
        """A row in which every value is missing."""
        return dict.fromkeys(self.names, nan)

    @cached_property
    def known(self) -> frozenset[Any]:
        """The names."""
        return frozenset(self.names)

    @cached_property
    def _one_row(self) -> tuple[int, int]:
        return 1, len(self.names)

    @cached_property
    def _other_columns(self) -> list[tuple[int, str]]:
        return [(j, kind) for j, kind in enumerate(self.kinds) if kind != NUMBER]

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) == {NUMBER}


def _as_matrix(columns: list[Column]) -> Floats:
    raw = np.empty((len(columns[0].values), len(columns)))
    for j, (_, kind, values, levels) in enumerate(columns):
        if kind == CATEGORY:
            keys = np.array([*map(category_key, levels), nan])
            values = keys[np.nan_to_num(values, nan=-1).astype(int)]
        raw[:, j] = values
    return raw


def _require_dicts(rows: Sequence[Any]) -> None:
    for row in rows:
        if not isinstance(row, Mapping):
            raise ValueError(f"X must not mix dicts with other rows; got {row!r}.")


def _kind_of_key(key: Any, rows: Sequence[Mapping[Any, Any]]) -> str:
    values = [row.get(key) for row in rows]
    for value in values:
        if isinstance(value, list | dict | set | np.ndarray):
            raise ValueError(
                f"Feature {key!r} must be a number, text, a date or None; got {value!r}. A dict is "
                "one row: put whole columns in a data frame."
            )
    return kind_of([value for value in values if not is_missing(value)])
