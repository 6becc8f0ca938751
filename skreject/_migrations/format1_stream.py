"""The stream estimators' state, from format 1 to format 2.

The ranges, the error model, the controller's ranks, the pending rows and a window of neighbours are
copied, each with those of format 2's fields that it has. A part that cannot be converted is None:
the default regressor, which had fewer parts, and the error model, which a rule in Python did
without. The stream's `history` holds the labelled rows from which the loader teaches them.
"""

from typing import Any

import numpy as np

from skreject._migrations.tagged import State, tagged

_PATHS = [
    "_engine.blend.Blend",
    "_engine.gate.Gate",
    "_engine.ledger.Ledger",
    "_engine.neighbors.Neighbors",
    "_engine.outliers.OutlierWindow",
    "_engine.risk.Risk",
    "_engine.rule.Rule",
    "_engine.screen.Screen",
    "_engine.stream.Stream",
    "_engine.wrapped.RiverModel",
    "_engine.wrapped.SklearnModel",
    "rejectors._errors.ErrorMeans",
]
# An old object is only its attributes, under the name of its class.
RETIRED: dict[str, Any] = {
    f"skreject.{path}": type(path.rpartition(".")[2], (), {}) for path in _PATHS
}

REJECTORS = {
    "risk": "RiskRejector",
    "drift": "DriftRejector",
    "baseline": "BaselineRejector",
    "loop_data": "LoOPDataRejector",
    "loop_error": "LoOPErrorRejector",
}
# Format 2's codes for a row's status, its fault and the reason of a refusal.
LEARNED, NO_LABELS_YET, ANSWERED, NOISE, WARM_UP = 3, 1, 0, 1, 5
# Format 2's error model has three more inputs, whose weights start with this variance.
N_INPUTS, PRIOR = 22, 0.02


def migrate(kind: str, state: State) -> State:
    """The attributes of format 2 for those of format 1."""
    if kind == "OnlineRejectingRegressor":
        return _stream_estimator(dict(state)) if "_stream_" in state else state
    state = {name: _part(value) for name, value in state.items()}
    if "_detector_" in state and state.get("detector", True) is None:
        state["_detector_"] = _page_hinkley(dict(vars(state["_detector_"])))
    return state


def _part(old: Any) -> Any:
    """The tagged form of a retired object. Anything else stays as it is."""
    convert = _CONVERTERS.get(type(old).__name__) if type(old) in RETIRED.values() else None
    return old if convert is None else convert(old)


def _page_hinkley(old: State) -> State:
    # river's methods do not work on the state that its earlier releases stored.
    held = old["_x_mean"]
    mean = vars(held) if "_mean" in vars(held) else {"n": held.n, "_mean": held.get()}
    return tagged(
        "rejector.page_hinkley",
        threshold=float(old["threshold"]),
        delta=0.005,
        forgetting=0.9999,
        count=int(mean["n"]),
        mean=mean["_mean"],
        total=old["_sum_increase"],
        lowest=old["_min_increase"],
        drift_detected=old["_drift_detected"],
    )


def _error_means(old: Any) -> State:
    return tagged("rejector.error_means", **vars(old) | {"latest": list(old.latest)})


def _window(old: tuple[Any, ...]) -> State:
    cursor, points, mean, weight = old
    numbers = {name: int(cursor[name][0]) for name in cursor.dtype.names}
    return numbers | {"points": points, "mean": mean, "weight": weight}


def _neighbors(old: Any) -> State:
    labels, losses = old.memory
    return tagged(
        "stream.neighbor_mean",
        k=old.k,
        by_distance=old.by_distance,
        window=_window(old.window),
        labels=labels,
        losses=np.repeat(losses[:, None], labels.shape[1], axis=1),
    )


def _outlier_window(old: Any) -> State:
    parts = dict(zip(["counts", "places", "squares", "links", "summary"], old.graph, strict=True))
    return tagged("stream.outlier_window", extent=old.extent, window=_window(old.window), **parts)


def _sklearn_model(old: Any) -> State:
    fields = dict(vars(old))
    fields["single_output"] = fields.pop("tags").single_output
    return tagged("stream.adapter.sklearn", **fields)


_CONVERTERS = {
    "Blend": lambda old: None,
    "ErrorMeans": _error_means,
    "Neighbors": _neighbors,
    "OutlierWindow": _outlier_window,
    "RiverModel": lambda old: tagged("stream.adapter.river", **vars(old)),
    "SklearnModel": _sklearn_model,
}


def _stream_estimator(state: State) -> State:
    old, keys = state.pop("_stream_"), list(state.pop("_keys_"))
    # A change of these since the last call is still to be applied, or reported, at the next.
    estimator, rejector, delay, share, rmse, smoothing = state.pop("_checked_")[0]
    rule, regressor, d = getattr(old.rule, "rejector", None), _part(old.model), len(keys)
    targets = tagged(
        "targets",
        max_abstention=None if share is None else float(share),
        max_rmse=None if rmse is None else float(rmse),
        **dict.fromkeys(["tolerance", "relative_tolerance", "max_miss_rate"]),
    )
    # The weights of the features are the one part of the default regressor that carries over.
    known = {} if regressor else {"log_relevance": old.model.learned[3][0]}
    ratio = float(np.exp(old.rule.log_ratio)) if rule is None else 2.0
    stream = tagged(
        "stream.stages",
        reader=tagged("stream_table", names=keys, kinds=["number"] * d, widths=[1] * d),
        rule=rule,
        aims=(targets, float(smoothing), ratio),
        rows=_rows(old.ledger, old.n_outputs, has_notes=rule is None),
        pool={
            "guard": _guard(old.screen, old.ledger),
            "regressor": regressor,
            "regressor_fields": known,
            "errors": _error_model(old.rule.beliefs, old.ledger.delay) if rule is None else None,
        },
        series=None,
        decider=_decider(old.gate.history),
        history=_history(old.ledger, old.model if regressor is None else None),
    )
    return state | {
        "_journal_": tagged("stream_journal", stream=stream),
        "_columns_": (np.append(np.arange(d), -1), keys),
        "_fixed_": _fixed_parameters(estimator, rejector, delay),
    }


def _fixed_parameters(estimator: Any, rejector: Any, delay: int) -> State:
    """Those that cannot change within a stream, with each estimator among them by its class."""
    rejector = REJECTORS[rejector] if isinstance(rejector, str) else rejector
    found = {"estimator": estimator, "rejector": rejector, "delay": delay}
    for name, value in list(found.items()):
        if hasattr(value, "get_params"):
            found |= {f"{name}__{key}": own for key, own in value.get_params().items()}
    if any(base.__name__ == "RiskRejector" for base in type(rejector).__mro__):
        found.pop("rejector__ratio", None)
    return {n: type(v).__name__ if hasattr(v, "get_params") else v for n, v in found.items()}


def _labelled_slots(ledger: Any) -> Any:
    """The slots of the rows that have had their labels and are still in the ring, oldest first."""
    info = ledger.rows[0]
    slots = np.flatnonzero(info["status"] == LEARNED)
    return slots[np.argsort(info["id"][slots])]


def _guard(screen: Any, ledger: Any) -> State:
    columns = {name: screen.columns[name].copy() for name in screen.columns.dtype.names}
    # The range stands in for what format 1 did not keep.
    columns |= dict.fromkeys(["least", "bulk_low"], columns["low"])
    columns |= dict.fromkeys(["most", "bulk_high"], columns["high"])
    return {
        "columns": columns,
        "first": screen.first,
        "clock": int(ledger.n_rows),
        "latest": int(ledger.rows[0]["id"][_labelled_slots(ledger)].max(initial=0)),
        "n_labels": max(int(columns["count"][-1]), 0),
    }


def _error_model(beliefs: tuple[Any, ...], delay: int) -> State:
    """One regression served all outputs. Its inputs were the first of format 2's."""
    state, weights, covariance, means, levels, curves, (last_label, shares) = beliefs
    separate, n = len(shares) <= 8, len(weights)
    part = shares[:, None] if separate else np.ones((1, 1))
    n_groups, wider = len(part), PRIOR * np.eye(N_INPUTS)
    wider[:n, :n] = covariance
    return {
        "n_labels": int(state["n"][0]),
        "usable": int(state["settled"][0]),
        "n_distances": int(levels[0, -1]),
        "longest_age": delay + 1.0,
        "groups": {
            "floor": np.repeat(state["floor"], n_groups),
            "stretch": np.repeat(state["stretch"], n_groups),
            "centre": last_label[:n_groups].copy(),
        },
        "weights": np.tile(np.pad(weights, (0, N_INPUTS - n)), (n_groups, 1)),
        "covariance": np.tile(wider, (n_groups, 1, 1)),
        "means": np.hstack([part * means[:-2], np.log(part) + means[-2:]]),
        "curves": np.tile(curves, (n_groups, 1, 1)),
        "levels": levels[:, :-1],
        "last_label": last_label.copy(),
        "shares": np.ones(len(shares)) if separate else shares.copy(),
    }


def _rows(ledger: Any, n_outputs: int, has_notes: bool) -> State:
    info, x, y, tame_x, late_x, tame_y, place, prediction, std, _, _, notes = ledger.rows
    std, endless = np.where(std > 0, std, 1.0), np.full(std.shape, np.inf)
    rows = {
        "delay": int(ledger.delay),
        "oldest": int(ledger.span["oldest"][0]),
        "n_rows": int(ledger.n_rows),
        "info": {
            **{name: info[name].copy() for name in ("id", "status", "fault", "margin")},
            "clock": info["id"].copy(),
            "usable": info["settled"].copy(),
            "far": np.full(len(info), -1),
            "smoothed_risk": info["steady"].copy(),
            "reason": np.where(info["fault"] == NO_LABELS_YET, WARM_UP, NOISE),
        },
        **{"raw": x, "x": x, "y": y, "tame_x": tame_x, "late_x": late_x, "tame_y": tame_y},
        "place": place,
        "prediction": prediction,
        "answer": np.stack([prediction, std**2, std, -endless, endless], axis=1),
    }
    if has_notes:
        # A row's notes were the inputs and then the log of the loss that they refer to.
        inputs = np.pad(notes[:, :-1], [(0, 0), (0, N_INPUTS + 1 - notes.shape[1])])
        if n_outputs > 8:
            log_losses = notes[:, -1:]
        else:
            log_losses = notes[:, -1:] + np.log(std**2 / np.mean(std**2, axis=1, keepdims=True))
        rows["notes"] = np.hstack([np.column_stack([inputs, own]) for own in log_losses.T])
    return rows


def _decider(history: tuple[Any, ...]) -> State:
    (state,), long, short, _, owed = history
    return {
        "n_errors": int(state["n_errors"]),
        "controller": {
            "refusing": int(state["refusing"]),
            "smoothed": float(state["steady"]),
            "swing": float(state["swing"]),
            "excess": np.array([state["excess"]]),
            "long": {"n_pushed": int(state["n_ranked"]), "arrived": long[0], "keys": long[1]},
            "short": {"n_pushed": int(state["n_ranked"]), "arrived": short[0], "keys": short[1]},
        },
        "outcomes": {
            "n_decisions": int(state["n_decided"]),
            "reasons": np.where(owed > 0, NOISE, ANSWERED),
        },
    }


def _history(ledger: Any, blend: Any) -> State:
    """The labelled rows in the ring, after any older ones that the default regressor had kept."""
    slots, lag = _labelled_slots(ledger), int(ledger.delay)
    ids, (x, y, prediction) = (
        ledger.rows[0]["id"][slots],
        (ledger.rows[i][slots] for i in (1, 2, 7)),
    )
    if blend is not None:
        (cursor,), _, feature_means, _ = blend.window
        samples = np.roll(blend.learned[1][: cursor["size"]], -cursor["head"], axis=0)
        first = int(ids.min(initial=ledger.span["oldest"][0]))
        older = samples[: max(len(samples) - len(ids), 0)]
        older = older[max(len(older) - first, 0) :]
        older_x = np.where(np.isnan(feature_means), np.nan, older[:, : x.shape[1]])
        older_y = older[:, -y.shape[1] :]
        ids, x = np.append(np.arange(first - len(older), first), ids), np.vstack([older_x, x])
        y, prediction = np.vstack([older_y, y]), np.vstack([np.nan * older_y, prediction])
        # The regressor counted its labels by their age: group g had those up to 2^g.
        group = 1 + int(blend.learned[10][1:].argmax())
        if lag == 0 and group > 1:
            lag = 2**group * 3 // 4
    # The labels come as late as they did, if there are enough rows for that.
    arrived = np.minimum(ids + 1 + min(lag, len(ids) // 4), ledger.n_rows)
    return {"id": ids, "arrived": arrived, "raw": x, "y": y, "prediction": prediction}
