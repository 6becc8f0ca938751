"""The stages that learn from the learners' outputs on held-out rows."""

from typing import NamedTuple

import numpy as np

from skreject._batch.blending import Blend, averaged_away, held_out
from skreject._batch.calibration import CalibrationRows
from skreject._batch.domain import DISTANCES, TrainingDomain
from skreject._batch.encoding import Encoder
from skreject._batch.estimate import Estimate
from skreject._batch.explanation import Explainer
from skreject._batch.folds import Folds
from skreject._batch.grouping import ColumnValues
from skreject._batch.learners.learner import Learner, Outputs, TrainingSet
from skreject._batch.model import BatchModel, read_gate
from skreject._batch.neighbors import NEIGHBORS, fit_neighbors
from skreject._batch.new_values import NewValues
from skreject._batch.random_effects import Factor, fit_factors, shifted
from skreject._batch.recipe import Recipe
from skreject._batch.risk import RiskModel, inverse_variance
from skreject._batch.rows import refine
from skreject._batch.scaling import Rows
from skreject._batch.signals import SignalScale, collect
from skreject._batch.surrogate import imitate
from skreject._columns import take_rows
from skreject._data import LARGEST_VALUE, Floats

# The log of a squared normal error has a variance of about 5, but a variance is estimated as well
# as a mean whose noise has this one.
LOG_ERROR_VARIANCE = 2.0
# Averaging the folds' models is trusted to leave no less than this share of the variance.
SMALLEST_FACTOR = 0.5
# Where this many rows have equal features, new rows will have those very features too.
COMMON_ROWS = 5
# A row counts half in the blend where the learners' variance is this many mean squared errors.
FAR_APART = 4.0
SIGNAL_NEIGHBORS = 4


class Fitted(NamedTuple):
    """What a fit leaves."""

    model: BatchModel
    calibration_rows: CalibrationRows
    explainer: Explainer
    folds: Folds


class Effects(NamedTuple):
    """The factors, and what they make of the judged rows, as (rows, outputs)."""

    factors: list[Factor]
    prediction: Floats
    honest_inflation: Floats
    usual_inflation: Floats


class HeldOutStages:
    """The judged rows, and the stages that are fitted on them in turn."""

    def __init__(self, recipe: Recipe, data: TrainingSet, outputs: dict[str, Outputs]) -> None:
        self.recipe, self.data, self.scale = recipe, data, data.label_scale
        self.fold, self.labels = data.folds.fold[data.judged], data.labels[data.judged]
        self.label_range = np.array([data.labels.min(axis=0), data.labels.max(axis=0)])
        self.n_neighbors = recipe.n_neighbors * (not recipe.gate and len(data.y) > 1)
        # A user's model may fail on some rows. Those are invalid, and teach nothing.
        every = [v for said in outputs.values() for v in (said.prediction, *said.signals.values())]
        self.valid = np.all([(np.abs(v) <= LARGEST_VALUE).all(axis=(0, 2)) for v in every], axis=0)
        self.outputs = {
            name: Outputs(
                np.where(self.valid[:, None], said.prediction, self.scale.centre),
                {key: np.where(self.valid[:, None], size, 0) for key, size in said.signals.items()},
            )
            for name, said in outputs.items()
        }
        self.weight = data.weight[data.judged] * self.valid + 1e-12
        self.first = held_out(self._blend(np.ones(self.labels.shape))[1], self.fold)

    def errors(self, prediction: Floats) -> Floats:
        """Standardised errors, with 0 for a wild label."""
        usual = self.data.weight[self.data.judged, None] > 0
        return (self.labels - prediction) / self.scale.spread * usual

    def fit(
        self,
        encoder: Encoder,
        learners: dict[str, Learner],
        refitted: dict[str, Outputs],
        rng: np.random.Generator,
    ) -> Fitted:
        """Add the neighbours, the blend, the risk model and the domain.

        If the `learners` were fitted again on fuller folds, `refitted` holds their outputs.
        """
        recipe, data, fold, scale = self.recipe, self.data, self.fold, self.scale
        rows = data.rows(data.judged)
        with data.progress.stage("neighbours"):
            noise = np.average(self.errors(self.first) ** 2, axis=0, weights=self.weight)
            mean = imitate(data, scale.standardize(self.first), noise, rng)
            blend, each, trust, denser = self._fit_blend(learners, mean.effect, rng)
            smooth = held_out(each, fold)
            effects = self._fit_effects(
                encoder, learners, blend, smooth, trust, mean.effect, rng, refitted=bool(refitted)
            )

        with data.progress.stage("risk"):
            signals = collect(self.outputs, each)
            signal_scale = SignalScale.fit(signals, fold, len(noise))
            if recipe.gate:
                alone = {name: held_out(size, fold)[None] for name, size in signals.items()}
                honest, gate = read_gate(alone, scale)
                risk, usual, factor = None, honest, np.ones(len(noise))
            else:
                gate, inputs = None, signal_scale.of_held_out(signals, fold)
                risk, honest, factor = self._fit_risk(rows, inputs, each, effects, rng)
                final = self.outputs | refitted
                blended = blend.combine(final, len(fold))
                inputs = signal_scale.as_if_new(collect(final, blended), denser, fold)
                prediction = held_out(blended, fold) + (effects.prediction - smooth)
                usual = risk.log_variance(rows, inputs, scale.standardize(prediction))

            spread = imitate(data, usual, np.full(len(noise), LOG_ERROR_VARIANCE), rng)
            usual = usual + np.log(effects.usual_inflation)
            relied = (mean.effect > 0) | (spread.effect > 0)
            distances = {n: held_out(signals[n], fold)[:, 0] for n in DISTANCES if n in signals}
            effect = mean.effect / (noise.mean() + 1e-16)
            domain, outside = TrainingDomain.fit(data, encoder, effect, relied, distances)
            if unlimited := recipe.gate or not recipe.refuse_outside:
                domain, outside = domain.without_limits(), outside._replace(size=0 * outside.size)

        variance = np.average(np.exp(honest), axis=0, weights=self.weight) * factor
        model = BatchModel(
            encoder=encoder,
            scaler=data.scaler,
            label_scale=scale,
            label_range=self.label_range,
            learners=learners,
            blend=blend,
            factors=effects.factors,
            signal_scale=signal_scale,
            risk=risk,
            variance_factor=factor,
            mean_loss=float(np.mean(variance * scale.spread**2)),
            domain=domain,
            takes_empty_rows=unlimited or bool(encoder.is_empty(data.features).any()),
            reads_table=recipe.wraps,
        )
        shown = self.labels - np.sqrt(factor) * (self.labels - effects.prediction)
        shown[~self.valid] = np.nan
        as_honest, as_usual = (
            model.conclude(rows.features, shown, np.exp(logs) * factor, gate, outside, distances)
            for logs in (honest, usual)
        )
        calibration_rows = CalibrationRows(
            as_honest,
            self._with_exact_ties(as_usual, model, rows),
            self.labels,
            data.distinct.weight[data.judged],
            data.folds.unit[data.judged],
            ColumnValues.of(encoder, rows.features),
        )
        explainer = Explainer.fit(mean.surrogate, spread.surrogate, rows.compact)
        return Fitted(model, calibration_rows, explainer, data.folds)

    def _fit_blend(
        self, learners: dict[str, Learner], relevance: Floats, rng: np.random.Generator
    ) -> tuple[Blend, Floats, Floats, dict[str, Floats]]:
        """Add the neighbours to the `learners`, and weigh them all.

        Also give each fold's prediction, the rows' trust, and the neighbours' denser signals.
        """
        denser: dict[str, Floats] = {}
        most, wraps = self.n_neighbors, self.recipe.wraps
        # If they get no share in the prediction, a few give the signals at much less cost. The
        # search is approximate, so it is repeated as a new row would meet it.
        for count in sorted({most, min(most, SIGNAL_NEIGHBORS)}, reverse=True):
            if count:
                found = fit_neighbors(self.data, relevance, count, rng, in_fold=wraps)
                learners[NEIGHBORS], self.outputs[NEIGHBORS], denser = found
            trust = self._trust()
            blend, each = self._blend(trust)
            if blend.local is not None or wraps:
                break
        return blend, each, trust, denser

    def _fit_effects(
        self,
        encoder: Encoder,
        learners: dict[str, Learner],
        blend: Blend,
        smooth: Floats,
        trust: Floats,
        relevance: Floats,
        rng: np.random.Generator,
        *,
        refitted: bool,
    ) -> Effects:
        """The random effects in what the blend's `smooth` prediction leaves, then new values."""
        data, wraps, weight = self.data, self.recipe.wraps, self.weight[:, None] * trust
        factors: list[Factor] = []
        prediction, inflation = smooth, np.ones(smooth.shape)
        if not self.n_neighbors:
            return Effects(factors, prediction, inflation, inflation)
        # The errors of models that were then fitted again do not show what those now miss.
        if not (wraps or refitted):
            features, unit = data.rows(data.judged).features, data.folds.unit[data.judged]
            errors = self.errors(smooth)
            factors, (shift, inflation) = fit_factors(features, errors, weight, unit, relevance)
            prediction = shifted(smooth, shift * self.scale.spread, self.label_range)

        def predict(rows: Rows) -> Floats:
            return self.scale.standardize(blend.predict(learners, rows))

        more, honest, usual = NewValues(data, encoder, predict, reads_table=wraps).fit(
            relevance > 0, self.errors(prediction), weight, inflation, rng
        )
        return Effects(factors + more, prediction, honest, usual)

    def _fit_risk(
        self, rows: Rows, signals: Floats, each: Floats, effects: Effects, rng: np.random.Generator
    ) -> tuple[RiskModel, Floats, Floats]:
        """The risk model, the rows' log variances, and what averaging the folds leaves of those.

        New rows get the mean of the folds' predictions `each`, which errs less than any one.
        """
        standard = self.scale.standardize(effects.prediction)
        errors = self.errors(effects.prediction) / np.sqrt(effects.honest_inflation)
        unit, y = self.data.folds.unit[self.data.judged], self.data.y[self.data.judged]
        risk, logs = RiskModel.fit(rows, signals, standard, errors, self.weight, unit, rng)
        logs += np.log(effects.honest_inflation)
        gone = averaged_away(self.scale.standardize(each), self.fold, y) * np.exp(-logs)
        # Rows later in time are further from training than any block was, so they get no credit.
        gone *= self.data.folds.strategy != "blocks"
        return risk, logs, np.maximum(1 - np.average(gone, 0, self.weight), SMALLEST_FACTOR)

    def _blend(self, trust: Floats) -> tuple[Blend, Floats]:
        """The blend under these weights of rows and outputs, and each fold's prediction."""
        blend = Blend.of_one(next(iter(self.outputs)), self.labels.shape[1])
        if not (self.recipe.wraps or self.recipe.gate):
            errors = [self.errors(held_out(o.prediction, self.fold)) for o in self.outputs.values()]
            weight = self.weight[:, None] * trust
            least = np.min(np.sum(weight * np.square(errors), axis=1), axis=0) / weight.sum(axis=0)
            # One wild feature can throw one learner far out, and that row must not set the weights.
            weight = weight / (1 + trust * np.var(errors, axis=0) / (FAR_APART * least + 1e-20))
            blend = Blend.fit(
                self.outputs, self.fold, self.data.y[self.data.judged], weight, self.scale
            )
        return blend, blend.combine(self.outputs, len(self.fold))

    def _trust(self) -> Floats:
        """The rows that will be answered matter most to the blend, and noisy ones would blur it."""
        if self.recipe.wraps or self.recipe.gate:
            return np.ones(self.labels.shape)
        signals = collect(self.outputs, self.first[None])
        inputs = SignalScale.fit(signals, self.fold, self.labels.shape[1]).of_held_out(
            signals, self.fold
        )
        standard = self.scale.standardize(self.first)
        return inverse_variance(inputs, standard, self.errors(self.first), self.weight)

    def _with_exact_ties(self, usual: Estimate, model: BatchModel, rows: Rows) -> Estimate:
        """Give rows with common features the one estimate that a new such row gets.

        Their held-out risks differ by fold. A threshold among those would refuse all or none.
        """
        data = self.data
        kind = refine(np.zeros(len(rows), np.intp), rows.compact.T)
        # Rows of one unit are copies or relatives, and a new row is neither.
        units = np.unique(kind * len(data.y) + data.folds.unit[data.judged]) // len(data.y)
        common = np.flatnonzero(np.bincount(units)[kind] >= COMMON_ROWS)
        if not common.size:
            return usual
        exact = model.estimate(take_rows(data.table, data.distinct.source[data.judged[common]]))
        place = np.arange(len(usual))
        place[common] = len(usual) + np.arange(len(common))
        return Estimate.join([usual, exact]).take(place)
