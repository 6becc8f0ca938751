"""Prediction by a `SelectiveRegressor` of format 1. Its numbers belong to that format."""

from functools import cached_property
from typing import Annotated, Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import FeatureHasher

from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Scale
from skreject._batch.estimate import Estimate
from skreject._batch.learners.external import consult
from skreject._batch.retired.shared import AllowedRanges, PointSearch, to_estimate
from skreject._batch.tools.arrays import Indices, chunks, snap
from skreject._columns import NUMBER, read_column, spell
from skreject._data import Floats
from skreject._storage import stage


@stage("format1.text")
class TextCodes:
    """What was learned of a column of categories or free text. None is a missing value."""

    repeated: list[str | None]  # the values that came more than once, the most common first
    known: list[str | None] | None  # None where new values are ordinary
    is_free: bool

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return dict.fromkeys(self.known or (), len(self.repeated)) | {
            value: code for code, value in enumerate(self.repeated)
        }

    def encode(self, cells: NDArray[Any]) -> tuple[Floats, Any]:
        """A few numeric columns that tell the values apart, and which values are clearly new."""
        values = [
            None if v is None or (isinstance(v, float | np.floating) and v != v) else spell(v)
            for v in cells
        ]
        new = self.known is not None and [value not in self._codes for value in values]
        if self.is_free:
            words = [(value or "").lower().split() for value in values]
            hashed = FeatureHasher(16, input_type="string", alternate_sign=False).transform(words)
            return np.column_stack([list(map(len, words)), hashed.toarray()]), new
        code = np.array([self._codes.get(value, len(self.repeated)) for value in values], float)
        return np.column_stack([code, code[:, None] == np.arange(len(self.repeated))[:12]]), new


@stage("format1.squash")
class ArcsinhScale:
    """Takes out units and origin, and squashes outliers."""

    centre: Annotated[Floats, "columns"]
    width: Annotated[Floats, "columns"]
    gaps: Annotated[Indices, "_"]  # the columns that had missing values

    def apply(self, values: Floats) -> Floats:
        """Scaled columns without NaN, then a flag for each column that had gaps."""
        scaled = np.arcsinh(np.nan_to_num((values - self.centre) / self.width))
        return np.hstack([snap(scaled, 16), np.isnan(values[:, self.gaps])])


@stage("format1.trees")
class RandomTrees:
    """The nodes of several trees, end to end. They have too many leaves for a `FlatForest`."""

    roots: Annotated[Indices, "_"]
    feature: Annotated[Indices, "nodes"]
    threshold: Annotated[Floats, "nodes"]
    children: Annotated[Indices, "nodes 2"]  # a leaf leads to itself
    means: Annotated[Floats, "nodes _"]

    def check(self) -> None:
        """Require every descent to end."""
        steps = self.children - np.arange(len(self.children))[:, None]
        if not ((steps > 0).all(axis=1) | (steps == 0).all(axis=1)).all():
            raise ValueError("children must follow their parents")

    def predict(self, x: Floats) -> Floats:
        """The mean over the trees of each row's leaves."""
        # The thresholds were drawn among values of this precision.
        x = x.astype(np.float32)
        leaves = np.repeat(self.roots, len(x))
        going = np.arange(len(leaves))
        while going.size:
            node = leaves[going]
            right = x[going % len(x), self.feature[node]] > self.threshold[node]
            leaves[going] = child = self.children.take(2 * node + right)
            going = going[child != node]
        return self.means[leaves.reshape(-1, len(x))].mean(axis=0)


@stage("format1.selective")
class RetiredSelective:
    """Stands where a `BatchModel` does."""

    encoder: Encoder  # for calibration alone
    fallback: Scale  # what is said of a row whose result is not finite
    model: Any
    texts: dict[int, TextCodes]
    ranged: list[int]  # the columns that are neither text nor dates
    ranges: AllowedRanges | None
    input_scale: ArcsinhScale
    # The training rows, in the features that bear most on the labels.
    searched: Annotated[Indices, "dimensions"]
    stretch: Annotated[Floats, "dimensions"]
    points: Annotated[Floats, "rows dimensions"]
    labels: Annotated[Floats, "rows _"]
    # The risk model: a Gamma regression on signals without a unit, and trees on top.
    typical_error: float
    typical_distance: float
    prediction_scale: ArcsinhScale
    low: Annotated[Floats, "signals"]
    high: Annotated[Floats, "signals"]
    linear: Annotated[Floats, "_"]
    trees: RandomTrees
    slope: Annotated[Floats, "losses"]
    level: Annotated[Floats, "losses"]
    log_mean_loss: float

    @cached_property
    def _search(self) -> PointSearch:
        return PointSearch(self.points, 11)

    def predict(self, X: Any) -> Floats:
        """The prediction alone, as (rows, outputs)."""
        # Bad rows must raise here as they do in `estimate`.
        self._read(X)
        prediction = np.asarray(self.model.predict(X), dtype=np.float64).reshape(len(X), -1)
        return np.where(np.isfinite(prediction), prediction, self.fallback.centre)

    def estimate(self, X: Any) -> Estimate:
        """Judge the rows of a checked table."""
        features, excess = self._read(X)
        prediction, spread = consult(self.model, X)
        prediction = prediction.reshape(len(X), -1)
        parts = [
            self._log_losses(self.input_scale.apply(features[p]), prediction[p], spread[p])
            for p in chunks(len(X), 256)
        ]
        logs = np.concatenate(parts)
        std = np.exp(logs[:, -prediction.shape[1] :] / 2) * self.typical_error
        log_loss = np.where(np.isfinite(spread), logs[:, 0] - self.log_mean_loss, np.nan)
        estimate = to_estimate(prediction, std, log_loss, excess)
        return estimate.made_finite(self.fallback.centre, self.fallback.spread)

    def _read(self, X: Any) -> tuple[Floats, Floats]:
        """The features, and how far each column lies outside the training data."""
        blocks, excess = [], np.zeros((len(X), len(self.encoder.columns)))
        for j, cells in enumerate(_cells(X)):
            if j in self.texts:
                block, excess[:, j] = self.texts[j].encode(cells)
            elif cells.dtype.kind == "f" and not (np.abs(cells) > 1e100).any():
                block = cells.astype(np.float64)
            else:
                block = read_column(X, j, NUMBER, strict=True).values
            blocks.append(block)
        if self.ranges and self.ranged:
            numbers = np.column_stack([blocks[j] for j in self.ranged])
            excess[:, self.ranged] = self.ranges.excess(numbers)
        return np.column_stack(blocks), excess * bool(self.ranges)

    def _log_losses(self, x: Floats, prediction: Floats, spread: Floats) -> Floats:
        """The log of the expected loss; with several outputs, then that of each."""
        distance, rows = self._search.query(x[:, self.searched] * self.stretch, 10, 1.0)
        distance = distance / self.typical_distance + 0.01
        pull = distance**-2 / np.sum(distance**-2, axis=1, keepdims=True)
        gaps = (self.labels[rows] - prediction[:, None]) / self.typical_error
        squares = np.mean(gaps**2, axis=2)
        losses = [
            self.labels[rows].var(axis=1).mean(axis=1) / self.typical_error**2,
            squares[:, 0],
            np.sum(pull * squares, axis=1),
            np.mean(np.einsum("rk,rko->ro", pull, gaps) ** 2, axis=1),
            (spread / self.typical_error) ** 2,
        ]
        errors = np.sqrt(np.nan_to_num(losses, nan=np.finfo(float).max)) + 0.02
        signals = snap(
            np.log(np.column_stack([distance[:, 0], distance.mean(axis=1), *errors])), 12
        )
        signals = signals.clip(self.low, self.high)
        start = snap(np.einsum("rs,s->r", signals, self.linear[:-1]) + self.linear[-1], 12)
        scaled = snap(self.prediction_scale.apply(prediction), 12)
        means = self.trees.predict(np.column_stack([x, scaled, signals, start]))
        total = np.log(means[:, 0]) + np.log(means[:, 1]) / 2
        raw = 0.5 * start[:, None] + np.column_stack([total, 2 * means[:, 2:]])
        return self.slope * raw + self.level


def _cells(X: Any) -> list[NDArray[Any]]:
    """Each column of a checked table. Times are in microseconds, and missing objects are None."""
    if isinstance(X, np.ndarray):
        return list(X.reshape(len(X), -1).T)
    native, columns = nw.from_native(X, eager_only=True, allow_series=True), []
    for series in [native] if isinstance(native, nw.Series) else native.iter_columns():
        missing = series.is_null().to_numpy()
        if series.dtype in (nw.Date, nw.Datetime, nw.Duration):
            lasts = series.dtype == nw.Duration
            ticks = series.dt.total_microseconds() if lasts else series.dt.timestamp("us")
            values = np.where(missing, np.nan, ticks.cast(nw.Float64).to_numpy())
        elif (values := series.to_numpy()).dtype.kind in "OUS":
            values = values.astype(object)
            values[missing] = None
        columns.append(values)
    return columns
