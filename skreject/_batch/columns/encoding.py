"""From users' columns to one matrix of features: numbers, and a code for each category."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from skreject._batch.tools.arrays import Indices, Mask
from skreject._columns import (
    CATEGORY,
    NUMBER,
    TIME,
    YEAR,
    Column,
    calendar,
    read_column,
    read_columns,
    read_numbers,
)
from skreject._data import Floats
from skreject._storage import stage

# The code of a category that the training rows did not hold. An unexpected gap stays NaN.
UNKNOWN = -1
# A column of many distinct phrases is free text, and its most common words become features.
FREE_TEXT_LEVELS = 20
FREE_TEXT_WORDS = 3
VOCABULARY = 32


@stage("batch.column")
class ColumnEncoder:
    """How one of the user's columns becomes features. The first is the column itself."""

    kind: str
    levels: list[str | None]  # sorted; None stands for a missing category
    words: list[str]
    cycles: list[int]  # which parts of the calendar vary

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Learn from the training rows. Their order and their repeats change nothing."""
        levels: list[str | None] = [*sorted(column.levels)]
        if column.kind == CATEGORY and np.isnan(column.values).any():
            levels.append(None)
        cycles = []
        if column.kind == TIME:
            seconds = column.values[~np.isnan(column.values)]
            varies = [np.ptp(part) > 0 for part in calendar(seconds)]
            # Within one year, the time of year would only repeat the time itself.
            varies[2] = np.ptp(seconds) > YEAR
            cycles = np.flatnonzero(varies).tolist()
        return cls(column.kind, levels, _vocabulary(column), cycles)

    @property
    def width(self) -> int:
        """The number of features."""
        return 1 + len(self.words) + len(self.cycles)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def encode(self, column: Column) -> list[Floats]:
        """The features of some rows."""
        if self.kind != CATEGORY:
            parts = calendar(column.values) if self.cycles else ()
            return [column.values, *(parts[k] for k in self.cycles)]
        levels = [*column.levels, None]
        place = np.fmin(column.values, len(levels) - 1).astype(np.intp)
        table: list[list[float]] = [[self._codes.get(level, UNKNOWN) for level in column.levels]]
        table[0].append(self._codes.get(None, np.nan))
        if self.words:
            phrases = [set((level or "").lower().split()) for level in levels]
            table += [[word in phrase for phrase in phrases] for word in self.words]
        return list(np.array(table, float).take(place, axis=1))


def _vocabulary(column: Column) -> list[str]:
    phrases = [level.lower().split() for level in column.levels]
    if len(phrases) <= FREE_TEXT_LEVELS or sum(map(len, phrases)) < FREE_TEXT_WORDS * len(phrases):
        return []
    counts = Counter(word for phrase in phrases for word in set(phrase))
    # A word tells phrases apart best where it stands in half of them.
    balance = {word: min(count, len(phrases) - count) for word, count in counts.items()}
    ranked = sorted(balance, key=lambda word: (-balance[word], word))
    return [word for word in ranked[:VOCABULARY] if balance[word] > 1]


@stage("batch.encoder")
class Encoder:
    """Turns a checked table into features. It uses no labels."""

    columns: list[ColumnEncoder]
    strict: bool  # False where a wrapped model decides which values it can use

    @classmethod
    def fit(cls, X: Any, *, strict: bool) -> tuple[Self, Floats]:
        """Learn from the training rows, and give their features."""
        columns = read_columns(X, strict=strict)
        encoder = cls([ColumnEncoder.fit(column) for column in columns], strict)
        return encoder, encoder._encode(X, columns)

    def encode(self, X: Any) -> Floats:
        """The features of new rows, with NaN for a missing number. This may be `X` itself."""
        if self._all_numbers and (numbers := read_numbers(X)) is not None:
            return numbers
        kinds = [column.kind for column in self.columns]
        return self._encode(X, read_columns(X, kinds, strict=self.strict))

    def encode_column(self, X: Any, j: int) -> Floats:
        """The first feature of one column."""
        column = self.columns[j]
        return column.encode(read_column(X, j, column.kind, strict=self.strict))[0]

    def is_empty(self, features: Floats) -> Mask:
        """The rows in which every column is missing."""
        empty = np.arange(len(features))
        for column, j in zip(self.columns, self.first, strict=True):
            values = features[empty, j]
            missing = len(column.levels) - 1 if column.levels[-1:] == [None] else np.nan
            if not (empty := empty[np.isnan(values) | (values == missing)]).size:
                break
        return np.bincount(empty, minlength=len(features)) > 0

    def _encode(self, X: Any, columns: list[Column]) -> Floats:
        if self._all_numbers and (numbers := read_numbers(X)) is not None:
            return numbers
        pairs = zip(self.columns, columns, strict=True)
        return np.array([part for encoder, column in pairs for part in encoder.encode(column)]).T

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == NUMBER for column in self.columns)

    @cached_property
    def source(self) -> Annotated[Indices, "features"]:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @cached_property
    def first(self) -> Indices:
        """Each column's first feature."""
        return np.searchsorted(self.source, np.arange(len(self.columns)))

    def features_of(self, kind: str) -> Indices:
        """The features that are columns of this kind."""
        return self.first[[column.kind == kind for column in self.columns]]
