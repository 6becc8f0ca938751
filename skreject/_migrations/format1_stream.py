"""The stream estimators' state in format 1, converted to today's stages.

The ranges, the error model, the controller's ranks and a window of neighbours are copied. The
default regressor has more parts than it had, so it learns again from the rows that it had kept.
"""

from typing import Any

import numpy as np

_PATHS = (
    "blend.Blend gate.Gate ledger.Ledger neighbors.Neighbors outliers.OutlierWindow risk.Risk "
    "rule.Rule screen.Screen stream.Stream wrapped.RiverModel wrapped.SklearnModel"
)
# An old object is only its attributes, under the name of its class.
RETIRED: dict[str, Any] = {
    f"skreject._engine.{path}": type(path.partition(".")[2], (), {}) for path in _PATHS.split()
}


def migrate(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of format 2 for those of format 1."""
    from skreject._storage import pack

    return {n: pack(v) if n.endswith("_") else v for n, v in _convert(kind, state).items()}


def _convert(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    if kind == "OnlineRejectingRegressor":
        return _stream_estimator(state) if "_stream_" in state else state
    for name, value in state.items():
        if isinstance(value, RETIRED["skreject._engine.neighbors.Neighbors"]):
            state[name] = _neighbors(value)
        elif isinstance(value, RETIRED["skreject._engine.outliers.OutlierWindow"]):
            state[name] = _outliers(value)
    if "_detector_" in state and state.get("detector", True) is None:
        state["_detector_"] = _page_hinkley(vars(state["_detector_"]))
    return state


def _page_hinkley(old: dict[str, Any]) -> Any:
    from skreject.rejectors._page_hinkley import PageHinkley

    # river's methods do not work on the state that its earlier releases stored.
    held = old["_x_mean"]
    mean = vars(held) if "_mean" in vars(held) else {"n": held.n, "_mean": held.get()}
    return PageHinkley(
        threshold=float(old["threshold"]),
        count=int(mean["n"]),
        mean=mean["_mean"],
        total=old["_sum_increase"],
        lowest=old["_min_increase"],
        drift_detected=old["_drift_detected"],
    )


def _window(old: tuple[Any, ...], fresh: Any) -> dict[str, Any]:
    cursor, points, mean, weight = old
    numbers = {name: int(cursor[name][0]) for name in cursor.dtype.names}
    return fresh.to_state() | numbers | {"points": points, "mean": mean, "weight": weight}


def _neighbors(old: Any) -> Any:
    from skreject._online.engine.nearest import NeighborMean

    (labels, losses), (cursor, points, _, _) = old.memory, old.window
    shape, scaled = (len(points), labels.shape[1]), bool(cursor["scaled"][0])
    new = NeighborMean(*shape, old.k, len(labels), old.by_distance, scaled)
    parts = {"labels": labels, "losses": np.repeat(losses[:, None], shape[1], axis=1)}
    new.load(new.to_state() | parts | {"window": _window(old.window, new.window)}, "neighbors")
    return new


def _outliers(old: Any) -> Any:
    from skreject._online.engine.outliers import OutlierWindow

    parts = dict(zip(["counts", "places", "squares", "links", "summary"], old.graph, strict=True))
    scaled = bool(old.window[0]["scaled"][0])
    k, size = parts["links"].shape
    new = OutlierWindow(old.n_features, k, size, old.extent, scaled)
    new.load(new.to_state() | parts | {"window": _window(old.window, new.window)}, "outliers")
    return new


def _adapter(old: Any) -> Any:
    from skreject._online.engine.adapters import RiverAdapter, SklearnAdapter

    state = dict(vars(old))
    if "tags" not in state:
        return RiverAdapter.from_state(state)
    state["single_output"] = state.pop("tags").single_output
    return SklearnAdapter.from_state(state)


def _stream_estimator(state: dict[str, Any]) -> dict[str, Any]:
    from skreject._columns import NUMBER
    from skreject._online.engine.stages import Stream
    from skreject._online.journal import Journal
    from skreject._online.regressor import OnlineRejectingRegressor
    from skreject._online.table import TableReader

    old, keys = state.pop("_stream_"), state.pop("_keys_")
    # A change of these since the stream began is still to be reported at its next call.
    began = dict(zip(["estimator", "rejector", "delay"], state.pop("_checked_")[0], strict=False))
    model = OnlineRejectingRegressor(**began)
    model.set_params(**{n: state[n] for n in ("max_abstention", "max_rmse", "smoothing")})
    reader = TableReader(list(keys), [NUMBER] * len(keys), [1] * len(keys))
    kind, m = type(old.model).__name__, old.n_outputs
    rule, delay = getattr(old.rule, "rejector", None), old.ledger.delay
    if kind == "Blend":
        from skreject._online.engine.stacking import StackedRegressor

        regressor: Any = StackedRegressor(len(keys), m)
    else:
        regressor = _neighbors(old.model) if kind == "Neighbors" else _adapter(old.model)
    stream = Stream(reader, regressor, rule, m, delay, kind == "Blend")
    stream.aim(*model._aims(m))
    if kind == "Blend":
        _learn_again(old.model, stream)
    _copy_ranges(old.screen, stream.pool.guard)
    if rule is None:
        _copy_error_model(old.rule.beliefs, stream.pool.errors, delay)
    elif kind != "Blend":
        _start_error_model(old.gate.history, stream.pool.errors, delay)
    _copy_waiting_rows(old.ledger, stream)
    _copy_controller(old.gate.history, stream.decider)
    return state | {
        "_journal_": Journal(stream),
        "_columns_": (reader.feature_columns, reader.names),
        "_fixed_": model._fixed_parameters(),
    }


def _learn_again(old: Any, stream: Any) -> None:
    """Replay the window's rows, oldest first, with the features' old weights."""
    from skreject._online.engine.stages import Stream

    cursor, samples, relevance = old.window[0][0], old.learned[1], old.learned[3]
    samples = np.roll(samples[: cursor["size"]], -cursor["head"], axis=0)
    if not len(samples):
        return
    m, pool = stream.n_outputs, stream.pool
    X, y = samples[:, : relevance.shape[1]].copy(), samples[:, -m:].copy()
    X[:, np.isnan(old.window[2])] = np.nan
    # The labels come as late as they did, if the window is long enough for that.
    delay = min(stream.rows.delay, len(X) // 4)
    replay = Stream(stream.reader, pool.regressor, None, m, 0, False)
    replay.pool, pool.regressor.relevance[0] = pool, relevance[0]
    for t in range(len(X) + delay):
        if t < len(X):
            replay.advance(X[t : t + 1], None)
        if t >= delay:
            replay.learn(np.array([t - delay]), y[t - delay : t - delay + 1])
    pool.regressor.relevance[0] = relevance[0]


def _copy_ranges(old: Any, guard: Any) -> None:
    columns, unseen = guard.columns, guard.columns["count"] == 0
    for name in old.columns.dtype.names:
        columns[name] = old.columns[name]
    for end, extreme in (("low", "least"), ("high", "most")):
        columns[extreme] = old.columns[end]
        columns[f"bulk_{end}"][unseen] = old.columns[end][unseen]
    guard.first[:], guard.n_labels = old.first, max(int(columns["count"][-1]), 0)
    guard.warm_until = guard.n_wild = 0


def _copy_error_model(beliefs: tuple[Any, ...], errors: Any, delay: int) -> None:
    """One regression served all outputs. Its inputs were the first of today's."""
    state, weights, covariance, means, levels, curves, (last_label, shares) = beliefs
    n, separate = len(weights), len(errors.groups) == len(shares)
    part = shares[:, None] if separate else np.ones((1, 1))
    errors.weights[:, :n], errors.curves[:] = weights, curves
    errors.weights[:, n:], errors.covariance[:, n:, :n], errors.covariance[:, :n, n:] = 0, 0, 0
    errors.covariance[:, :n, :n] = covariance
    errors.means[:] = np.hstack([part * means[:-2], np.log(part) + means[-2:]])
    errors.levels[:], errors.n_distances = levels[:, :-1], int(levels[0, -1])
    errors.last_label[:], errors.shares[:] = last_label, 1.0 if separate else shares
    errors.n_labels = errors.groups["n_since_shift"] = int(state["n"][0])
    if not errors.groups["deviation"].any():
        errors.groups["centre"] = last_label[: len(errors.groups)]
    errors.groups["floor"], errors.groups["stretch"] = state["floor"], state["stretch"]
    errors.usable, errors.usual_age, errors.longest_age = state["settled"][0], delay + 1, delay + 1


def _start_error_model(history: tuple[Any, ...], errors: Any, delay: int) -> None:
    """A rule in Python had no error model beside it, but the controller knew the latest losses."""
    losses = history[3][2, : history[0]["n_errors"][0]]
    if losses.any():
        errors.means[:, :-2], errors.means[:, -2:] = losses.mean(), np.log(losses.mean())
        errors.n_labels = errors.groups["n_since_shift"] = len(losses)
        errors.usable, errors.usual_age, errors.longest_age = 1, delay + 1, delay + 1


def _copy_waiting_rows(ledger: Any, stream: Any) -> None:
    """Decide on them again, for the stages' notes, and then put back what was said at the time."""
    from skreject._contract import NOISE, WARM_UP
    from skreject._online.engine.pending import COLD, LEARNED, PREDICTION

    oldest, ids = int(ledger.span["oldest"][0]), np.arange(ledger.span["oldest"][0], ledger.n_rows)
    info, x, y, *_, prediction, _, _, _, _ = (part[ids % len(part)] for part in ledger.rows)
    stream.n_rows = stream.rows.n_rows = stream.rows.oldest = oldest
    guard = stream.pool.guard
    if len(ids):
        stream.advance(np.ascontiguousarray(x), None)
    labelled = np.flatnonzero(info["status"] == LEARNED)
    if len(labelled):
        guard.latest = guard.clock - len(ids) + int(labelled[-1])
    rows, slots = stream.rows, ids % len(stream.rows.info)
    rows.y[slots], rows.prediction[slots], rows.answer[slots, PREDICTION] = (
        y,
        prediction,
        prediction,
    )
    for name in ("status", "fault", "margin"):
        rows.info[name][slots] = info[name]
    rows.info["smoothed_risk"][slots] = info["steady"]
    rows.info["reason"][slots] = np.where(info["fault"] == COLD, WARM_UP, NOISE)


def _copy_controller(history: tuple[Any, ...], decider: Any) -> None:
    from skreject._contract import ANSWERED, NOISE

    states, long, short, _, owed = history
    state, controller, outcomes = states[0], decider.controller, decider.outcomes
    for ranks, old in ((controller.long, long), (controller.short, short)):
        ranks.arrived[:], ranks.keys[:], ranks.n_pushed = old[0], old[1], state["n_ranked"]
    controller.refusing, controller.smoothed = state["refusing"], state["steady"]
    controller.swing, controller.excess[:] = state["swing"], state["excess"]
    decider.n_errors, outcomes.n_decisions = state["n_errors"], state["n_decided"]
    outcomes.reasons[:] = np.where(owed > 0, NOISE, ANSWERED)
