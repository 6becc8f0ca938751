"""The stream estimators' state, from format 2 to format 3.

Format 3 holds a stream's sizes and not its constants, names the fields of its records, and has
fewer experts and signals. Every part is converted. A field that format 1 lacked stays absent.
"""

from typing import Any

import numpy as np

from skreject._migrations.tagged import TAG_KEY, State, rewrite, tagged

# What format 2's constants were.
SIZES = {
    "history": 2000,
    "first_values": 10,
    "categories": 512,
    "window": 1000,
    "neighbors": 16,
    "hidden": 48,
    "memory": 8000,
    "series_memory": 2000,
    "longest_cycle": 1500,
    "seasonal_labels": 4096,
    "most_seasonal_outputs": 8,
    "age_groups": 16,
    "most_separate_outputs": 8,
    "curve_pieces": 12,
    "series_columns": 16,
    "series": 509,
    "ranked": 2000,
    "latest_ranked": 200,
    "grid": 128,
    "outcomes": 2000,
}
LEARNED, STACK_PENALTY = 3, 2.0

# The inputs of the error model in their order. Format 3 has no signal for those in brackets.
SIGNALS = [
    *("constant", "curves", "step", "missing"),
    *("last_loss", "latest_loss", "(loss 10)", "slow_loss", "mean_loss"),
    *("mean_log_loss", "(log loss 100)"),
    *("spread", "past_loss", "disagreement", "correction"),
    *("(nearest 33)", "nearest", "(distance 33)", "distance"),
    *("(age)", "level", "(absolute level)"),
]
# Some of those measured nearly the same as one that remains, which takes over their weights.
HEIRS = {"(nearest 33)": "nearest", "(distance 33)": "distance"}
# The places of the experts that remain, among 11. The first guess, or its error, came after them.
EXPERTS = [1, 2, 3, 4, 6, 7, 8, 9, 10]
RECENT_GUESS, GUESS = 9, 11


def migrate(kind: str, state: State) -> State:
    """The attributes of format 3 for those of format 2."""
    steps = {
        "rejector.error_means": lambda old: {k: v for k, v in old.items() if k != "constants"},
        "stream.neighbor_mean": _neighbor_mean,
        "stream.outlier_window": _outlier_window,
        "stream.stages": _stream,
    }
    return {name: rewrite(v, steps) if name.endswith("_") else v for name, v in state.items()}


def _take(old: Any, *same: str, **renamed: str) -> State:
    """Some fields of a dict or a structured array, if it has them. `renamed` goes new=old."""
    present = old.dtype.names if isinstance(old, np.ndarray) else old
    names = dict(zip(same, same, strict=True)) | renamed
    return {new: old[name] for new, name in names.items() if name in present}


def _window(old: State) -> State:
    cursor = _take(old, "head", "due", n_points="size", n_added="added")
    return {"state": cursor} | _take(old, "points", "mean", "weight")


def _neighbor_mean(old: State) -> State:
    (size, m), window = old["labels"].shape, old["window"]
    flags = bool(old["by_distance"]), bool(window["scaled"])
    arguments = [len(window["mean"]), m, old["k"], size, *flags]
    fields = _take(old, "labels", "losses")
    return tagged(old[TAG_KEY], arguments=arguments, window=_window(window), **fields)


def _outlier_window(old: State) -> State:
    (k, size), window = old["links"].shape, old["window"]
    arguments = [len(window["mean"]), k, size, old["extent"], bool(window["scaled"])]
    fields = _take(old, "counts", "places", "squares", "links", "summary")
    return tagged(old[TAG_KEY], arguments=arguments, window=_window(window), **fields)


def _stream(old: State) -> State:
    regressor = old["pool"]["regressor"]
    # Format 1's default regressor is absent, and so is the search for series that goes with it.
    finder, series = (None, None) if regressor is None else _series(old["series"], old["reader"])
    return tagged(
        old[TAG_KEY],
        **_take(old, "reader", "rule", "aims"),
        delay=old["rows"]["delay"],
        sizes=dict(SIZES),
        history=_history(old.get("history") or _labelled_rows(old["rows"])),
        rows=_rows(old["rows"]),
        pool=_predictor(old["pool"]),
        finder=finder,
        series=series,
        decider=_decider(old["decider"], old["rows"]["y"].shape[1]),
    )


def _labelled_rows(rows: State) -> State:
    """Those that are still in the ring. Each label is taken to have been as late as the latest."""
    info = rows["info"]
    slots = np.flatnonzero(info["status"] == LEARNED)
    slots = slots[np.argsort(info["id"][slots])]
    ids, lag = info["id"][slots], np.maximum(info["age"][slots], 1)
    return {
        "id": ids,
        "arrived": np.minimum(np.maximum.accumulate(ids + lag), rows["n_rows"]),
        "raw": rows["raw"][slots],
        "y": rows["y"][slots],
        "prediction": rows["answer"][slots, 0],
    }


def _history(rows: State) -> State:
    size, ring = SIZES["history"], {}
    for name, values in rows.items():
        ring[name] = np.zeros((size, *values.shape[1:]), values.dtype)
        ring[name][: len(values)] = values[-size:]
    return {
        "state": {"n_labels": min(len(rows["id"]), size)},
        "timing": _take(ring, "id", "arrived"),
        **_take(ring, "raw", "y", "prediction"),
    }


def _rows(old: State) -> State:
    """What a row needs when its label comes."""
    size, m = old["y"].shape
    info = _take(
        old["info"],
        *("id", "status", "series", "fault", "clock", "age", "epoch", "reason", "column"),
        *("nearest", "risk", "limit", "smoothed_risk", "miss_scale", "within_target", "margin"),
        has_range="usable",
        rare_feature="far",
        novelty="strangeness",
        distance="reach",
    )
    names = ["prediction", "variance", "deviation", "lowest", "highest"]
    answer = dict(zip(names, old["answer"].transpose(1, 0, 2), strict=True))
    rows = {
        "span": _take(old, "oldest", "n_rows"),
        "info": info,
        "answer": answer,
        "outputs": {"deviation": answer["deviation"]} | _take(old, label_width="width"),
        **_take(old, "raw", "x", "y", "prediction", position="place"),
        **_take(old, clipped_x="tame_x", learned_x="late_x", clipped_y="tame_y"),
    }
    if "notes" in old:
        *signals, log_baseline = old["notes"].reshape(size, -1, len(SIGNALS) + 1).transpose(2, 0, 1)
        rows |= {"signals": dict(zip(SIGNALS, signals, strict=True)), "log_baseline": log_baseline}
    if "memo" in old and old["memo"].size:
        k, table_size = SIZES["neighbors"], (GUESS + 1) * m
        ends = [1, 2, 2 + k, 2 + 2 * k, -table_size]
        _, found, places, weights, sample, table = np.split(old["memo"], ends, axis=1)
        table = table.reshape(size, GUESS + 1, m)
        guess = np.where(found > 0, table[:, GUESS], np.nan)
        info["n_neighbors"] = found[:, 0].astype(np.int64)
        rows |= {
            "hints": {"guess": guess, "recent_guess": guess + table[:, RECENT_GUESS]},
            "sample": sample,
            "proposals": table[:, EXPERTS].transpose(0, 2, 1),
            "neighbors": places.astype(np.int64),
            "neighbor_weights": weights,
        }
    return rows


def _predictor(old: State) -> State:
    guard, regressor = _guard(old["guard"]), old["regressor"]
    if regressor is not None and regressor[TAG_KEY] == "stream.stacked_regressor":
        # The regressor had a test for a change of its own, with a threshold of 15 and not 32.
        chart = _take(regressor, "last_sign", n_rising="n_changed", correlation="persistence")
        chart |= _take(
            regressor, mean_gain="usual_gain", n_labels="n_stored", n_since_restart="n_scored"
        )
        chart["chart"] = regressor["evidence"] * 32 / 15
        guard |= {"gain": chart, "guess_loss": regressor["outputs"][5]}
        regressor = _stacked_regressor(regressor)
    errors = old["errors"] and _error_model(old["errors"])
    return {"guard": guard, "regressor": regressor, "errors": errors} | _take(
        old, "regressor_fields"
    )


def _guard(old: State) -> State:
    columns = _take(
        old["columns"],
        *("count", "low", "high", "bulk_low", "bulk_high", "jump", "run_low", "run_high"),
        *("least", "most", "n_least", "n_most", "in_run", "former_low", "former_high", "restarts"),
        average="mean",
        last_outlier="last_wild",
        chart="run",
    )
    if "in_run" in columns:
        columns["in_run"] = columns["in_run"].astype(np.int64)
    counts = ("clock", "latest", "epoch", "n_labels", "warm_until")
    return {
        "state": _take(old, *counts, n_outlying_labels="n_wild"),
        "encoder": _take(old.get("features", {}), "categories"),
        "columns": columns,
        "first": old["first"],
    }


def _stacked_regressor(old: State) -> State:
    (m, d), network, seasons = old["plain"].shape, old["network"], old["seasons"]
    label, change, last_error, mean_error, _, mean_loss, loss_without_lags = old["outputs"]
    weights, averaged_weights, _, gradient_squares = network["parameters"]
    state = _take(old, "n_stored", "n_forgotten", "n_scored", "latest_clock", "guess_loss")
    return tagged(
        old[TAG_KEY],
        arguments=[d, m, dict(SIZES), len(old["samples"])],
        state=state | _take(old, n_indexed="n_stored", mean_distance="usual_reach"),
        outputs={
            "label": label,
            "change": change,
            "last_error": last_error,
            "mean_error": mean_error,
            "mean_loss": mean_loss,
            "loss_without_lags": loss_without_lags,
        },
        window=_window(old["window"]),
        **_take(old, "samples", "stored_at", "losses"),
        log_relevance=old["relevance"][0],
        metric=old["relevance"][1],
        seasons={
            "state": _take(seasons, "cycle", "n_labels") | _take(old, "clock"),
            **_take(seasons, "totals", "counts", labels="history"),
        },
        linear={
            "state": _take(old, "mass", n_fitted="n_stored", n_rows="n_studied"),
            **_take(old, "centre", "moments", slopes="plain", lagged_slopes="lagged"),
        },
        network={
            "state": _take(network, "n_rows", "n_steps") | _take(old, "seed"),
            "weights": weights,
            "averaged_weights": averaged_weights,
            "gradient_squares": gradient_squares,
            **_take(network, "mean", "variance", "inverse_std"),
        },
        combiner=_combiner(old["stack_moments"], old["stack_counts"]),
    )


def _combiner(moments: Any, counts: Any) -> State:
    """Solve each age group's regression again, on the experts that remain."""
    moments = moments[:, [*EXPERTS, GUESS]][:, :, EXPERTS]
    lower = np.tril(moments[:, :-1])
    full = lower + np.tril(lower, -1).transpose(0, 2, 1) + STACK_PENALTY * np.eye(len(EXPERTS))
    return {"moments": moments, "counts": counts, "weights": moments[:, -1:] @ np.linalg.pinv(full)}


def _error_model(old: State) -> State:
    recent, last, latest, _, slow, mean, mean_log, _ = old["means"].T
    weights = old["weights"].copy()
    for gone, heir in HEIRS.items():
        weights[:, SIGNALS.index(heir)] += weights[:, SIGNALS.index(gone)]
        weights[:, SIGNALS.index(gone)] = 0.0
    return {
        "state": _take(old, "n_labels", "longest_age", ready="usable"),
        "groups": _take(old["groups"], "floor", log_stretch="stretch")
        | {"loss": last, "recent_loss": recent, "mean_loss": mean},
        "memory": {
            "latest_loss": latest,
            "slow_loss": slow,
            "mean_log_loss": mean_log,
            "mean_log_nearest": np.full(len(mean), old["levels"][0, 1]),
            "mean_log_distance": np.full(len(mean), old["levels"][1, 1]),
            "n_distances": np.full(len(mean), float(old["n_distances"])),
            **_take(old["groups"], label_centre="centre", label_spread="deviation"),
        },
        "signals": list(SIGNALS),
        "weights": weights,
        **_take(old, "covariance", "curves", "last_label", "shares"),
        **_take(old, rare_ratios="far_losses"),
    }


def _series(old: State | None, reader: State) -> tuple[State, State]:
    """The finder and the split. Only the default regressor had them."""
    split: State = {"column": -1, "n_compared": 0, "values": [], "predictors": [], "rows": {}}
    if old is None:
        return {"columns": np.zeros(0, np.int64)}, split | {"advantage": np.zeros(SIZES["series"])}
    # The candidates were all columns but those that began as times, which have 7 features.
    widths, finder = np.array(reader["widths"]), old["finder"]
    order = np.argsort(widths == 1, kind="stable")
    candidates = _take(finder["candidates"], *finder["candidates"].dtype.names)
    columns = order[widths[order] != 7][: SIZES["series_columns"]].astype(np.int64)
    split |= _take(old, "column", "values") | _take(finder, "n_compared", "advantage")
    split["predictors"] = [_predictor(own) for own in old["predictors"]]
    split["rows"] = _rows(old["rows"]) if old["rows"] else {}
    fields = {"columns": columns, "candidates": candidates, "last": finder["last"]}
    return {"state": _take(finder, "last_label")} | fields, split


def _ranks(old: State) -> State:
    return {"state": _take(old, "n_pushed")} | _take(old, "arrived", "keys", "values")


def _decider(old: State, n_outputs: int) -> State:
    controller, outcomes = old["controller"], old["outcomes"]
    losses = _take(controller, lowest_threshold="safest")
    if "recent" in controller:
        names = ["loss_beyond", "n_beyond", "loss_within", "n_within"]
        losses |= dict(zip(names, controller["recent"].ravel().tolist(), strict=True))
    counts = np.array([old.get("n_answered", 0), old.get("n_refused", 0)], np.int64)
    return {
        "state": _take(old, "n_errors"),
        "controller": {
            "steering": _take(controller, "debt", "needed", "refusing", "smoothed", "swing"),
            "risks": _ranks(controller["long"]),
            "latest_risks": _ranks(controller["short"]),
            "excess": np.pad(controller["excess"], (0, n_outputs - len(controller["excess"]))),
            "losses": losses,
            "labelled": _ranks(controller.get("labelled", {})),
        },
        "distributions": _take(old, "errors", "misses") | {"n_errors": counts},
        "outcomes": {
            "state": _take(outcomes, "n_decisions", "n_labels"),
            **_take(outcomes, "reasons", "arrived", "labels", "predictions"),
        },
    }
