"""A fitted batch model, and prediction in chunks. Each stage runs only where it is needed."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any, TypeVar

import numpy as np

from skreject._assessment import INVALID, NO_COLUMN, NOISE, OUTSIDE, UNFAMILIAR
from skreject._batch import kernels
from skreject._batch.blend.weights import Blend
from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Rows, Scale, Scaler
from skreject._batch.domain.limits import Excess, TrainingDomain
from skreject._batch.effects.factors import Factor, correct, shifted
from skreject._batch.estimate import Estimate
from skreject._batch.learners.external import ExternalModel
from skreject._batch.learners.learner import CHUNK_ROWS, Learner
from skreject._batch.risk.fitting import Gate, LearnedRisk
from skreject._batch.risk.signals import collect
from skreject._batch.tools.arrays import Indices, chunks
from skreject._batch.tools.threads import one_blas_thread
from skreject._columns import clip_columns, take_rows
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
    risk: LearnedRisk | Gate
    mean_loss: float
    domain: TrainingDomain

    def check(self) -> None:
        """Require the stages to fit each other."""
        n_features, n_outputs = len(self.encoder.source), self.label_range.shape[1]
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
        kernels.load_for(len(features))

        def run_on(part: slice) -> T:
            def table() -> Any:
                index = np.arange(len(features))[part]
                return X if len(index) == len(features) else take_rows(X, index)

            return run(Rows(self.scaler, self.domain.hold(features[part]), table), features[part])

        if any(isinstance(learner, ExternalModel) for learner in self.learners.values()):
            # Each call of a user's model is costly, and it keeps its own number of threads.
            return [run_on(part) for part in chunks(len(features), 16 * CHUNK_ROWS)]
        # A chunk of wide rows must stay in the cache.
        parts = chunks(len(features), CHUNK_ROWS // (1 + (len(self.scaler.dense_source) > 64)))
        with one_blas_thread() if len(parts) > 1 else nullcontext():
            return [run_on(part) for part in parts]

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
        risk = self.risk.judge(rows, signals, self.label_scale.standardize(prediction))
        variance = np.exp(risk.log_variance) * inflation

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
        return self.conclude(features, prediction, variance, risk.log_loss, outside, distances)

    def _drift(
        self, rows: Rows, features: Floats, prediction: Floats, std: Floats, moved: Indices
    ) -> Excess:
        """The error to expect from the features that were held in range, in the rows' deviations.

        A clock may carry on the trend that it had. For a probed feature the learners are asked
        again, with the value that they did not get: ours as given, and a user's model clipped.
        """
        domain, held = self.domain, rows.features[moved]
        beyond = np.nan_to_num(np.abs(features[moved] - held))
        drift = Excess.worst(beyond * domain.drift)
        idle = Excess.worst(beyond * domain.probed / domain.ranges.width)
        if (again := np.flatnonzero(idle.size)).size:

            def clipped_table() -> Any:
                stray = np.flatnonzero(beyond.any(axis=0) & domain.probed)
                table, columns = take_rows(rows.table(), moved[again]), self.encoder.source[stray]
                return clip_columns(table, columns, domain.floor[stray], domain.ceiling[stray])

            given = np.where(domain.clock, held, features[moved])[again]
            other = self.blend.predict(self.learners, Rows(self.scaler, given, clipped_table))
            change = (other - prediction[moved[again]]) / self.label_scale.spread
            size = np.sqrt(np.mean(change**2, axis=1))
            idle.size[again] = size / np.maximum(std[again], domain.smallest_std)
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
        if not self.domain.takes_empty_rows:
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
