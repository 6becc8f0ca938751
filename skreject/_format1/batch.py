"""Turns the batch estimators' state in format 1 into today's.

The network's weights, the labels' scales and the calibration become today's stages. The old risk
models have no equal today, and predict from `batch_network.py` and `batch_selective.py`.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from skreject._batch.calibration import Calibration, Request
from skreject._batch.certified import CertifiedRegressor, Evidence
from skreject._batch.encoding import ColumnEncoder, Encoder
from skreject._batch.learners.network.ensemble import Members
from skreject._batch.learners.network.forward import Shape
from skreject._batch.scaling import Scale
from skreject._columns import CATEGORY, NUMBER, TIME, Column
from skreject._format1.batch_network import (
    CopyTable,
    KrigingStage,
    RetiredNetwork,
    VarianceRegression,
)
from skreject._format1.batch_rows import UnsignedRows
from skreject._format1.batch_selective import ArcsinhScale, RandomTrees, RetiredSelective, TextCodes
from skreject._format1.batch_shared import AllowedRanges
from skreject._targets import Targets

PAPER_THRESHOLD = float(np.log(2)) + 1e-9


class Fields(tuple[Any, ...]):
    """Stands in for each retired class, all of which were stored as their arguments in order."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


RETIRED: dict[str, Any] = {
    f"skreject._batch.{module}.{name}": Fields
    for module, names in {
        "base": "HeldOut",
        "domain": "Domain",
        "network.copies": "Copies",
        "network.ensemble": "Ensemble",
        "network.forward": "Network Shape",
        "network.neighbors": "Kernel Memory NeighborStage",
        "network.predictor": "Predictor",
        "network.risk": "VarianceModel",
        "network.scaling": "Inputs Scale",
        "selective.grove": "Grove",
        "selective.nearby": "Memory Scale",
        "selective.risk": "RiskModel Signs",
        "selective.table": "Encoder Text",
    }.items()
    for name in names.split()
}


def convert(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes for those of format 1."""
    if "_held_out_" not in state:
        return state
    estimator: Any = object.__new__(cls)
    vars(estimator).update(state)
    with np.errstate(all="ignore"):
        (_convert_certified if isinstance(estimator, CertifiedRegressor) else _convert)(estimator)
    return vars(estimator)


def _convert(estimator: Any) -> None:
    state = vars(estimator)
    risk, loss, weight, peak = state.pop("_held_out_")
    fallback = Scale(state.pop("_label_mean_"), state.pop("_label_std_"))
    targets, gate = _targets(estimator), False
    model: RetiredNetwork | RetiredSelective
    if "_predictor_" in state:
        model = _network(state.pop("_predictor_"), fallback)
        gate = model.variance is None
        labels = np.tile(peak[:, None], estimator.n_outputs_)
        mean_loss = None if gate else model.mean_loss
        # Where `calibrate` has moved the paper's threshold, the targets that went with it are lost.
        trained_for = targets if estimator.threshold_ == PAPER_THRESHOLD else None
        state["_gate_targets_"] = (trained_for, estimator.max_normalized_mse) if gate else None
    else:
        model = _selective(state, fallback)
        labels = model.labels[np.linspace(0, len(model.labels) - 1, len(risk)).astype(np.intp)]
        mean_loss = float(np.exp(model.log_mean_loss) * model.typical_error**2)
    rows = UnsignedRows.of(risk, loss, weight, labels, mean_loss)
    rule = replace(
        Calibration.fit(rows, Request(Targets(), gate=gate)),
        targets=targets,
        thresholds=np.array([estimator.threshold_], float),
        met=bool(estimator.targets_met_),
    )
    state.update(
        _model_=model,
        _explainer_=None,
        _rows_=rows,
        _calibration_=rule.with_outcome(rows, risk <= estimator.threshold_),
        cv_strategy_="shuffled" if isinstance(estimator.cv, int | np.integer | None) else "given",
        cv_reason_="skreject 0.1.0 shuffled the rows, or their groups, unless cv was a splitter.",
    )


def _convert_certified(estimator: Any) -> None:
    risk, loss, weight, _ = vars(estimator).pop("_held_out_")
    labels = np.zeros((len(risk), estimator._unwrap().estimator.n_outputs_))
    rows = UnsignedRows.of(risk, loss, weight, labels, None)
    evidence, targets = (
        Evidence(rows, grouped=False, ordered=False, fresh=False),
        _targets(estimator),
    )
    rule = estimator._plan(targets, rows)[0]
    # These may come from fresh rows, which format 1 did not keep.
    shown = {name: vars(estimator)[name] for name in ("coverage_", "targets_met_")}
    estimator._set_threshold(evidence, rule, targets, float(estimator.threshold_))
    vars(estimator).update(shown)


def _targets(estimator: Any) -> Targets:
    try:
        return Targets.of(estimator)
    except ValueError:
        # A bad value that was set after the fit is for `calibrate` to report.
        return Targets(tolerance=np.inf if isinstance(estimator, CertifiedRegressor) else None)


def _network(predictor: Fields, fallback: Scale) -> RetiredNetwork:
    inputs, labels, ensemble, neighbors, variance, copies, *ranges, mean_loss = predictor
    scale, squash, whitening, gaps = inputs
    shape, (periodic, layers), *last_layers = ensemble
    if neighbors:
        directions, (points, count), values, floor, (length, noise), blend = neighbors
        neighbors = KrigingStage(directions, points, count, values, floor, length, noise, blend)
    plain, whitened = (part and AllowedRanges(*part) for part in ranges)
    return RetiredNetwork(
        _encoder([Column(j, NUMBER, np.zeros(1)) for j in range(len(whitening))], strict=True),
        fallback,
        Scale(*scale[:2]),
        squash,
        whitening,
        gaps,
        Scale(*labels[:2]),
        Members(Shape(*shape), periodic, list(layers), *last_layers),
        neighbors,
        variance and VarianceRegression(*variance),
        copies and CopyTable(*copies),
        plain,
        whitened,
        mean_loss,
    )


def _selective(state: dict[str, Any], fallback: Scale) -> RetiredSelective:
    old_texts, ranged, n_columns = state.pop("_encoder_")
    texts = {
        j: TextCodes(list(codes), known and sorted(known, key=repr), bool(is_free))
        for j, (codes, known, is_free) in old_texts.items()
    }
    columns = [Column(j, NUMBER if j in ranged else TIME, np.zeros(1)) for j in range(n_columns)]
    for j, text in texts.items():
        levels = [level for level in text.known or text.repeated if level is not None]
        columns[j] = Column(j, CATEGORY, np.full(1, np.nan), levels)
    signals, low, high, linear, trees, slope, level, log_mean_loss = state.pop("_risk_")
    labels, error, distance, prediction_scale = signals
    ranges, (searched, stretch, points) = state.pop("_domain_"), state.pop("_memory_")
    return RetiredSelective(
        _encoder(columns, strict=False),
        fallback,
        state["estimator_"],
        texts,
        ranged,
        ranges and AllowedRanges(*ranges),
        ArcsinhScale(*state.pop("_scale_")),
        searched,
        stretch,
        points,
        labels,
        error,
        distance,
        ArcsinhScale(*prediction_scale),
        low,
        high,
        linear,
        RandomTrees(*trees),
        slope,
        level,
        log_mean_loss,
    )


def _encoder(columns: list[Column], *, strict: bool) -> Encoder:
    return Encoder([ColumnEncoder.fit(column) for column in columns], strict)
