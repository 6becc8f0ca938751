"""What a learner is given, and what it gives back.

A learner is one file. It has a function `fit(data, rng)` that returns a stored stage with a
`predict`, and its `Outputs` for the rows `data.judged`. The pipeline does everything else.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Rows, Scale, Scaler
from skreject._batch.columns.target_encoding import TargetEncoder
from skreject._batch.folds.distinct import DistinctRows
from skreject._batch.folds.splits import Folds
from skreject._batch.tools.arrays import Indices, chunks, snap
from skreject._batch.tools.progress import Progress
from skreject._data import Floats

# Small enough for a chunk of wide rows to stay in the cache.
CHUNK_ROWS = 2048


class Outputs(NamedTuple):
    """What a learner says of some rows. Every array has the axes (folds, rows, outputs).

    Entry k of the first axis comes from the model that held out fold k. That axis has length 1
    where one value serves for all folds, and a signal's last axis where it serves for all outputs.
    """

    prediction: Floats  # in the units of y
    signals: dict[str, Floats]  # sizes that may grow with the error, none negative

    @classmethod
    def join(cls, parts: list["Outputs"]) -> "Outputs":
        """The outputs for consecutive chunks of rows, as one."""
        return cls(
            np.concatenate([part.prediction for part in parts], axis=1),
            {
                name: np.concatenate([p.signals[name] for p in parts], 1)
                for name in parts[0].signals
            },
        )


class Learner(Protocol):
    """A fitted learner."""

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """Predict new rows. Without `signals`, those need not be computed."""


@dataclass(frozen=True)
class TrainingSet:
    """The training data. Indices count the distinct rows."""

    table: Any  # the rows as given, like `features`
    encoder: Encoder
    features: Floats
    distinct: DistinctRows
    scaler: Scaler
    labels: Floats  # as given, for each distinct row
    label_scale: Scale
    weight: Floats  # 0 for a row whose label is an isolated outlier
    folds: Folds
    judged: Indices  # the held-out rows on which the risk is learned and calibrated
    progress: Progress

    @cached_property
    def y(self) -> Floats:
        """The standardised labels, with 0 for the rows without weight."""
        return snap(self.label_scale.standardize(self.labels) * (self.weight > 0)[:, None])

    @cached_property
    def label_range(self) -> Floats:
        """Each output's least label, and its greatest."""
        return np.array([self.labels.min(axis=0), self.labels.max(axis=0)])

    @cached_property
    def splits(self) -> list[tuple[Indices, Indices]]:
        """Each fold's training and test rows, without those that have no weight."""

        def weighted(rows: Indices) -> Indices:
            return rows[self.weight[rows] > 0] if self.weight[rows].any() else rows

        return [(weighted(train), weighted(test)) for train, test in self.folds.splits]

    @cached_property
    def target_encoding(self) -> tuple[TargetEncoder, Floats]:
        """The encoder for new rows, and the statistics of the training rows."""
        codes = self.features[np.ix_(self.distinct.source, self.scaler.categories)]
        return TargetEncoder.fit(
            self.scaler, codes, self.y, self.weight, self.splits, self.folds.cluster
        )

    def rows(self, index: Indices) -> Rows:
        """Some rows, without their table."""
        return Rows(self.scaler, self.features[self.distinct.source[index]])

    def gather(self, form: Callable[[Rows, Floats], Any], index: Indices) -> Any:
        """A float32 matrix, made in chunks from each chunk's rows and target statistics."""
        matrix = None
        for part in chunks(len(index), CHUNK_ROWS):
            block = form(self.rows(index[part]), self.target_encoding[1][index[part]])
            if matrix is None:
                matrix = np.empty((len(index), block.shape[1]), np.float32)
            matrix[part] = block
        return matrix

    def judge(self, run: Callable[[Rows, Floats], Outputs]) -> Outputs:
        """The outputs of `run` for the judged rows."""
        parts = [self.judged[part] for part in chunks(len(self.judged), CHUNK_ROWS)]
        return Outputs.join([run(self.rows(part), self.target_encoding[1][part]) for part in parts])


Fit = Callable[[TrainingSet, np.random.Generator], tuple[Learner, Outputs]]
