"""The batch estimators' state, from format 1 to format 2.

The network's weights and the labels' scales become the stages of format 2. The risk models have no
equal there, and get the tags of the retired stages that predict as they did.
"""

from numbers import Real
from typing import Any, Self

import numpy as np

from skreject._migrations.tagged import State, tagged

NOISE, OUTSIDE, INVALID, NO_COLUMN = 1, 3, 4, -1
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


def migrate(kind: str, state: State) -> State:
    """The attributes of format 2 for those of format 1."""
    if "_held_out_" not in state:
        return state
    state = dict(state)
    with np.errstate(all="ignore"):
        return _certificate(state) if kind == "CertifiedRegressor" else _estimator(state)


def _estimator(state: State) -> State:
    risk, loss, weight, peak = state.pop("_held_out_")
    fallback = _scale(state.pop("_label_mean_"), state.pop("_label_std_"))
    targets, gate = _targets(state), False
    if "_predictor_" in state:
        model = _network(state.pop("_predictor_"), fallback)
        gate = model["variance"] is None
        labels = np.tile(peak[:, None], state["n_outputs_"])
        mean_loss = None if gate else model["mean_loss"]
        # Where `calibrate` has moved the paper's threshold, the targets that went with it are lost.
        trained_for = targets if state["threshold_"] == PAPER_THRESHOLD else None
        state["_gate_targets_"] = (trained_for, state["max_normalized_mse"]) if gate else None
    else:
        model = _selective(state, fallback)
        known = model["labels"]
        labels = known[np.linspace(0, len(known) - 1, len(risk)).astype(np.intp)]
        mean_loss = float(np.exp(model["log_mean_loss"]) * model["typical_error"] ** 2)
    shuffled = isinstance(state.get("cv"), int | np.integer | None)
    return state | {
        "_model_": model,
        "_explainer_": None,
        "_rows_": _rows(risk, loss, weight, labels, mean_loss),
        "_calibration_": tagged("format1.pending_calibration", targets=targets, gate=gate),
        "cv_strategy_": "shuffled" if shuffled else "given",
        "cv_reason_": (
            "skreject 0.1.0 shuffled the rows, or their groups, unless cv was a splitter."
        ),
    }


def _certificate(state: State) -> State:
    risk, loss, weight, _ = state.pop("_held_out_")
    labels = np.zeros((len(risk), np.size(state["_label_median_"])))
    rows, targets = _rows(risk, loss, weight, labels, None), _targets(state)
    targets["tolerance"] = targets["tolerance"] or np.inf
    return state | {
        "_evidence_": tagged(
            "batch.evidence", rows=rows, grouped=False, ordered=False, fresh=False
        ),
        "_calibration_": tagged("format1.pending_calibration", targets=targets, gate=True),
        "_fresh_": None,
    }


def _targets(state: State) -> State:
    """A value that is no number was set after the fit, and is for `calibrate` to report."""
    given = {
        name: float(state[name]) if isinstance(state.get(name), Real) else None
        for name in ("max_abstention", "max_rmse", "tolerance", "max_miss_rate")
    }
    return tagged("targets", relative_tolerance=None, **given)


def _rows(risk: Any, loss: Any, weight: Any, labels: Any, mean_loss: float | None) -> State:
    """Held-out rows with these risks and losses. Format 1 did not keep the errors' signs.

    Its risks were ordinary up to 50, then strange, and invalid at 100.
    """
    reason = np.select([risk <= 50, risk < 100], [NOISE, OUTSIDE], INVALID)
    log_loss = np.minimum(risk, risk[risk <= 50].max(initial=0))
    std, size = np.exp(log_loss / 2) * np.sqrt(mean_loss or 1.0), np.sqrt(np.nan_to_num(loss))
    # Signs that alternate by rank make the errors' distribution symmetric.
    sign = 1 - 2 * (np.argsort(np.argsort(size / std, kind="stable")) % 2)
    estimate = tagged(
        "batch.estimate",
        prediction=labels - (sign * size)[:, None],
        std=std[:, None] * np.ones(labels.shape),
        log_loss=log_loss,
        reason=reason,
        strangeness=np.expm1(np.clip(49 / np.maximum(100 - risk, 1e-9) - 1, 0, 690)),
        column=np.full(len(risk), NO_COLUMN),
    )
    return tagged(
        "format1.rows",
        honest=estimate,
        usual=estimate,
        labels=labels,
        weight=weight,
        unit=np.arange(len(risk)),
        columns=tagged("batch.column_values", groups={}, members={}),
        scaled=mean_loss is not None,
    )


def _network(predictor: Fields, fallback: State) -> State:
    inputs, labels, ensemble, neighbors, variance, copies, *ranges, mean_loss = predictor
    scale, squash, whitening, gaps = inputs
    shape, (periodic, layers), variance_layer, leverage_layer = ensemble
    if neighbors:
        directions, (points, count), values, floor, (length, noise), blend = neighbors
        neighbors = tagged(
            "format1.kriging",
            directions=directions,
            points=points,
            n_neighbors=count,
            labels=values,
            floor=floor,
            length=length,
            noise=noise,
            blend=blend,
        )
    return tagged(
        "format1.network",
        encoder=tagged("batch.encoder", columns=[_column("number")] * len(whitening), strict=True),
        fallback=fallback,
        input_scale=_scale(*scale[:2]),
        squash=squash,
        whitening=whitening,
        gaps=gaps,
        label_scale=_scale(*labels[:2]),
        members=tagged(
            "batch.network.members",
            shape=_named("batch.network.shape", "activation n_frequencies gate_gain", shape),
            periodic=periodic,
            layers=list(layers),
            variance_layer=variance_layer,
            leverage_layer=leverage_layer,
        ),
        neighbors=neighbors,
        variance=_named(
            "format1.variance", "low high centre spread random layers floors", variance
        ),
        copies=_named("format1.copies", "keys labels discount", copies),
        ranges=_ranges(ranges[0]),
        whitened_ranges=_ranges(ranges[1]),
        mean_loss=mean_loss,
    )


def _selective(state: State, fallback: State) -> State:
    old_texts, ranged, n_columns = state.pop("_encoder_")
    columns = [_column("number" if j in ranged else "time") for j in range(n_columns)]
    texts = {}
    for j, (codes, known, is_free) in old_texts.items():
        known = known and sorted(known, key=repr)
        texts[j] = tagged("format1.text", repeated=list(codes), known=known, is_free=bool(is_free))
        levels = sorted(level for level in known or codes if level is not None)
        columns[j] = _column("category", *levels, None)
    signals, low, high, linear, trees, slope, level, log_mean_loss = state.pop("_risk_")
    labels, error, distance, prediction_scale = signals
    searched, stretch, points = state.pop("_memory_")
    return tagged(
        "format1.selective",
        encoder=tagged("batch.encoder", columns=columns, strict=False),
        fallback=fallback,
        model=state["estimator_"],
        texts=texts,
        ranged=ranged,
        ranges=_ranges(state.pop("_domain_")),
        input_scale=_named("format1.squash", "centre width gaps", state.pop("_scale_")),
        searched=searched,
        stretch=stretch,
        points=points,
        labels=labels,
        typical_error=error,
        typical_distance=distance,
        prediction_scale=_named("format1.squash", "centre width gaps", prediction_scale),
        low=low,
        high=high,
        linear=linear,
        trees=_named("format1.trees", "roots feature threshold children means", trees),
        slope=slope,
        level=level,
        log_mean_loss=log_mean_loss,
    )


def _named(tag: str, names: str, fields: Fields | None) -> State | None:
    """A retired object whose fields only need their names. None stays None."""
    return None if fields is None else tagged(tag, **dict(zip(names.split(), fields, strict=True)))


def _ranges(fields: Fields | None) -> State | None:
    return _named("format1.ranges", "low high width missing", fields)


def _scale(centre: Any, spread: Any) -> State:
    return tagged("batch.scale", centre=centre, spread=spread)


def _column(kind: str, *levels: str | None) -> State:
    return tagged("batch.column", kind=kind, levels=list(levels), words=[], cycles=[])
