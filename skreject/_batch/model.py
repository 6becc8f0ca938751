"""A fitted batch model, and prediction in chunks. Each stage runs only where it is needed."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any, TypeVar

import numpy as np

from skreject._assessment import INVALID, NO_COLUMN, NOISE, OUTSIDE, UNFAMILIAR
from skreject._batch.blending import Blend
from skreject._batch.domain import Excess, TrainingDomain
from skreject._batch.encoding import Encoder
from skreject._batch.estimate import Estimate
from skreject._batch.learners.learner import CHUNK_ROWS, Learner
from skreject._batch.random_effects import Factor, correct, shifted
from skreject._batch.risk import RiskModel
from skreject._batch.rows import Indices, chunks
from skreject._batch.scaling import Rows, Scale, Scaler
from skreject._batch.signals import SignalScale, collect
from skreject._batch.threads import one_blas_thread
from skreject._columns import NUMBER, clip_columns, take_rows
from skreject._contract import DEFAULT_LOSS_RATIO
from skreject._data import Floats
from skreject._storage import stage

T = TypeVar("T")


@stage("batch.model")
class BatchModel:
    """Every stage between a checked table and an `Estimate`."""

    encoder: Encoder
    scaler: Scaler
    label_scale: Scale
    label_range: Annotated[Floats, "2 outputs"]
    learners: dict[str, Learner]
    blend: Blend
    factors: list[Factor]  # the random effects, and the variance of new values
    signal_scale: SignalScale
    risk: RiskModel | None  # None where the network's gate decides
    # What averaging the folds' models leaves of the variance.
    variance_factor: Annotated[Floats, "outputs"]
    mean_loss: float
    domain: TrainingDomain
    takes_empty_rows: bool  # whether training had rows without any value
    reads_table: bool  # whether a learner takes the table as given, and not its features

    def check(self) -> None:
        """Require the stages to fit each other."""
        n_features, n_outputs = len(self.encoder.source), len(self.variance_factor)
        if not n_features == len(self.scaler.rising) == len(self.domain.floor):
            raise ValueError("The stages differ in their number of features")
        if not n_outputs == len(self.label_scale.centre) == len(self.blend.intercept):
            raise ValueError("The stages differ in their number of outputs")
        if not set(self.blend.learners) <= set(self.learners):
            raise ValueError("The blend names a learner that is missing")
        if not {one.feature for f in self.factors for one in f.values} <= set(range(n_features)):
            raise ValueError("A random effect names a feature that is missing")

    def predict(self, X: Any) -> Floats:
        """The prediction alone, as (rows, outputs)."""
        features = self.encoder.encode(X)
        prediction = np.concatenate(self._in_chunks(self._predict, X, features))
        return np.where(np.isfinite(prediction), prediction, self.label_scale.centre)

    def estimate(self, X: Any) -> Estimate:
        """Judge rows."""
        return Estimate.join(self._in_chunks(self._estimate, X, self.encoder.encode(X)))

    def _in_chunks(self, run: Callable[[Rows, Floats], T], X: Any, features: Floats) -> list[T]:
        # A chunk of wide rows must stay in the cache. Each call of a user's model costs much more.
        wide = len(self.scaler.dense_source) > 64
        parts = chunks(
            len(features), 16 * CHUNK_ROWS if self.reads_table else CHUNK_ROWS // (1 + wide)
        )
        with nullcontext() if self.reads_table or len(parts) == 1 else one_blas_thread():
            return [run(self._rows(X, features, part), features[part]) for part in parts]

    def _rows(self, X: Any, features: Floats, part: slice) -> Rows:
        table = X
        if self.reads_table and len(features[part]) < len(features):
            table = take_rows(X, np.arange(len(features))[part])
        return Rows(self.scaler, self.domain.hold(features[part]), table)

    def _predict(self, rows: Rows, features: Floats) -> Floats:
        return self._correct(self.blend.predict(self.learners, rows), features)[0]

    def _correct(self, smooth: Floats, features: Floats) -> tuple[Floats, Floats]:
        """The blend's prediction with the random effects, and the inflation of its variance."""
        shift, inflation = correct(self.factors, features, smooth.shape[1])
        return shifted(smooth, shift * self.label_scale.spread, self.label_range), inflation

    def _estimate(self, rows: Rows, features: Floats) -> Estimate:
        outputs = {name: one.predict(rows, signals=True) for name, one in self.learners.items()}
        blend = self.blend.combine(outputs, len(rows))
        smooth = blend.mean(axis=0)
        prediction, inflation = self._correct(smooth, features)
        signals = collect(outputs, blend)
        if self.risk is None:
            log_variance, log_loss = read_gate(signals, self.label_scale)
        else:
            log_variance = self.risk.log_variance(
                rows,
                self.signal_scale.of_new_rows(signals, len(rows)),
                self.label_scale.standardize(prediction),
            )
            log_loss = None
        variance = np.exp(log_variance) * inflation * self.variance_factor

        outside = self.domain.outside(features)
        if (moved := np.flatnonzero((np.abs(features - rows.features) > 0).any(axis=1))).size:
            std = np.sqrt(variance[moved].mean(axis=1))
            drift = self._drift(rows, features, smooth, std, moved)
            worst = Excess(outside.size[moved], outside.feature[moved])
            outside.size[moved], outside.feature[moved] = worst.join(
                drift._replace(size=drift.size / self.domain.largest_drift - 1)
            )
            variance[moved] *= 1 + drift.size[:, None] ** 2
        distances = {name: signals[name].mean(axis=(0, 2)) for name in self.domain.reach}
        for size in signals.values():
            variance[~np.isfinite(size).all(axis=(0, 2))] = np.nan
        return self.conclude(features, prediction, variance, log_loss, outside, distances)

    def _drift(
        self, rows: Rows, features: Floats, prediction: Floats, std: Floats, moved: Indices
    ) -> Excess:
        """The error to expect from the features that were held in range, in the rows' deviations.

        A clock may carry on the trend that it had. For any other feature, the learners are asked
        again with the other of its two values. So is a user's model for a row number, since it
        sees the value as given.
        """
        domain, held = self.domain, rows.features[moved]
        beyond = np.nan_to_num(np.abs(features[moved] - held))
        drift = Excess.worst(beyond * domain.drift)
        asked = ~domain.clock
        if self.reads_table:
            asked[self.encoder.features_of(NUMBER)] = True
        idle = Excess.worst(beyond * asked / domain.ranges.width)
        if (again := np.flatnonzero(idle.size)).size:
            table, given = rows.table, np.where(domain.clock, held, features[moved])[again]
            if self.reads_table:
                stray = np.flatnonzero(beyond.any(axis=0) & asked)
                limits = domain.floor[stray], domain.ceiling[stray]
                table = clip_columns(
                    take_rows(table, moved[again]), self.encoder.source[stray], *limits
                )
            change = self.blend.predict(self.learners, Rows(self.scaler, given, table))
            change -= prediction[moved[again]]
            # A user's model has made this change. For our learners it is only a doubt, and they
            # extrapolate alike on quiet rows and on noisy ones.
            usual = np.sqrt(self.mean_loss / np.mean(self.label_scale.spread**2))
            unit = std[again] if self.reads_table else np.maximum(std[again], usual)
            change /= self.label_scale.spread * unit[:, None]
            idle.size[again] = np.sqrt(np.mean(change**2, axis=1))
        return drift.join(idle)

    def conclude(
        self,
        features: Floats,
        prediction: Floats,
        variance: Floats,
        log_loss: Floats | None,
        outside: Excess,
        distances: dict[str, Floats],
    ) -> Estimate:
        """An estimate from its parts. `variance` is in standardised units."""
        spread = self.label_scale.spread
        if log_loss is None:
            log_loss = np.log(variance @ (spread**2 / self.mean_loss) / len(spread))
        unfamiliar = self.domain.unfamiliar(distances, len(prediction))
        reason = np.where(outside.size > 0, OUTSIDE, np.where(unfamiliar > 0, UNFAMILIAR, NOISE))
        if not self.takes_empty_rows:
            reason[self.encoder.is_empty(features)] = INVALID
        strangeness = np.maximum(outside.size, unfamiliar)
        return Estimate(
            prediction,
            # Held-out errors say nothing of a row far from the data. It may be off by as much as
            # the labels vary, and its interval must not look sure.
            np.sqrt(variance + strangeness.clip(0, 1)[:, None] ** 2) * spread,
            log_loss,
            reason,
            strangeness,
            np.where(reason == OUTSIDE, self.encoder.source[outside.feature], NO_COLUMN),
        ).made_finite(self.label_scale.centre, spread)


def read_gate(signals: dict[str, Floats], label_scale: Scale) -> tuple[Floats, Floats]:
    """The paper's log variance, and its gate as a log loss, from (folds, rows, outputs)."""
    log_variance = 2 * np.log(signals["network std"] / label_scale.spread).mean(axis=0)
    # Loss (5) makes the gate refuse where the expected loss is over twice α.
    return log_variance, 2 * np.log(signals["gate"]).mean(axis=(0, 2)) + np.log(DEFAULT_LOSS_RATIO)
