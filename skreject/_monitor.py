"""A new batch of rows, beside what the fit promised."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skreject._bounds import LEEWAY, UNSEEN_LOSS, upper_bound
from skreject._contract import REASONS, Assessment, Promise
from skreject._data import Floats, check_labels
from skreject._online import prequential
from skreject._params import raise_invalid
from skreject._unwrap import Unwrapped, unwrap_rejecting

LEVEL = 0.9
# The chance of a false alarm. It is split evenly among the four checks, and again within each.
FALSE_ALARMS = 0.1
ALPHA = FALSE_ALARMS / 4
N_COLUMNS_NAMED = 3

RECALIBRATE = "Call skreject.calibrate with recent labelled rows, or fit again on them."
ADVICE = {
    "unfamiliar": "Look for a new kind of row, and add examples of it to the training rows.",
    "outside": "Look for a changed unit, a new category or a broken feed. If the values are "
    "right, fit again with such rows.",
    "invalid": "Look for empty rows and extreme values.",
    "warm-up": "Give the stream more labels.",
}


@dataclass(frozen=True, eq=False, repr=False)
class MonitorReport:
    """What `skreject.monitor` found. Print it for a summary.

    A figure is None where it does not apply, and NaN if it is about answers and there were none.

    Attributes
    ----------
    ok : bool
        True if there are no findings.
    findings : list of str
        For each promise that has stopped holding, what was seen and what to do.
    n_rows : int
        The number of rows in the batch.
    abstention, fit_abstention : float
        The share refused in the batch, and the share that the fit expects.
    reasons, fit_reasons : dict of float
        The same for each reason, as shares of all rows.
    columns : dict of float
        The share of all rows refused because of each column, the largest first.
    rmse, expected_rmse, fit_rmse : ndarray of shape (n_outputs,)
        The RMSE of the answers: as measured with labels, as the model expects it of these rows,
        and as the fit found it.
    miss_rate, expected_miss_rate, fit_miss_rate : float
        The same for the share of answers that miss the tolerance.
    interval_coverage : ndarray of shape (n_outputs,)
        The share of all labels inside their 90% intervals.
    fit_targets_met : bool
        Whether the fit met its targets in the first place.
    transformed : bool
        True if the RMSEs are in the inner units of a `TransformedTargetRegressor`.
    """

    findings: list[str]
    n_rows: int
    abstention: float
    fit_abstention: float
    reasons: dict[str, float]
    fit_reasons: dict[str, float]
    columns: dict[Any, float]
    rmse: Floats | None
    expected_rmse: Floats | None
    fit_rmse: Floats
    miss_rate: float | None
    expected_miss_rate: float | None
    fit_miss_rate: float | None
    interval_coverage: Floats | None
    fit_targets_met: bool
    transformed: bool

    @property
    def ok(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        units = " (transformed y)" if self.transformed else ""
        rows = [("refused", self.abstention, self.fit_abstention, ".1%")]
        rows += [
            (f"  as {reason}", share, self.fit_reasons[reason], ".1%")
            for reason, share in self.reasons.items()
            if share or self.fit_reasons[reason]
        ]
        errors: list[Any] = [
            (f"expected RMSE of answers{units}", self.expected_rmse, self.fit_rmse, ".4g"),
            (f"measured RMSE of answers{units}", self.rmse, self.fit_rmse, ".4g"),
            ("expected misses in answers", self.expected_miss_rate, self.fit_miss_rate, ".1%"),
            ("measured misses in answers", self.miss_rate, self.fit_miss_rate, ".1%"),
            (f"labels inside {LEVEL:.0%} intervals", self.interval_coverage, LEVEL, ".1%"),
        ]
        cells = [("", "batch", "fit")] + [
            (name, _spell(now, style), _spell(before, style))
            for name, now, before, style in rows + errors
            if now is not None
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in cells]

        notes = list(self.findings)
        if not self.fit_targets_met:
            notes.append("The fit did not meet its targets. Loosen them, or give it more rows.")
        if self.rmse is None:
            notes.append("Without labels, only the refusals were tested. Pass y to test errors.")
        verdict = "no sign of a broken promise" if self.ok else "not as the fit promised"
        advice = [fill(note, 80, initial_indent="- ", subsequent_indent="  ") for note in notes]
        return "\n".join([f"{self.n_rows:,} rows: {verdict}.", *table, *advice])


def monitor(model: Any, X: ArrayLike, y: ArrayLike | None = None) -> MonitorReport:
    """Check whether a fitted model's promises still hold on a new batch of rows.

    Without labels it tests the share refused, in all and by reason. With labels it also tests the
    error of the answers and the 90% intervals. Of batches drawn like the training rows, at most one
    in ten has a finding. The model is not changed.

    Parameters
    ----------
    model : estimator
        A fitted estimator with a reject option, wrapped or not, as for `predict_abstain`.
    X : array-like of shape (n_samples, n_features)
        New rows as `model.predict` takes them, answered and refused ones alike.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their labels. With them, a stream estimator meets the rows as in `prequential`.

    Returns
    -------
    report : MonitorReport
        `ok`, `findings` and the figures behind them.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skreject import SelectiveRegressor, monitor
    >>> from skreject.datasets import make_hill
    >>> model = SelectiveRegressor(Ridge(), max_abstention=0.2, random_state=0)
    >>> model = model.fit(*make_hill(1000, random_state=0))
    >>> X, y = make_hill(500, random_state=1)
    >>> monitor(model, X, y).ok, monitor(model, 10 * X).ok
    (True, False)
    """
    unwrapped = unwrap_rejecting(model)
    if not hasattr(unwrapped.estimator, "_promise"):
        raise_invalid("model", "one of skreject's estimators, wrapped or not", unwrapped.estimator)
    said, labels = _judge(unwrapped, X, y)
    promise: Promise = unwrapped.estimator._promise()
    n_rows, answered = len(said.score), ~said.abstain
    blamed = Counter(column for column in said.column if column is not None)
    columns = {column: count / n_rows for column, count in blamed.most_common()}

    findings = list(_test_refusals(said, promise, columns))
    rmse = miss_rate = coverage = None
    if labels is not None:
        prediction = said.prediction.reshape(labels.shape)
        loss = (labels - prediction)[answered] ** 2
        rmse = np.sqrt(_mean(loss))
        findings += _test_rmse(loss, promise)
        if promise.targets.has_tolerance:
            missed = promise.targets.misses(labels, prediction)[answered]
            miss_rate = float(_mean(missed))
            findings += _test_misses(missed, promise)
        if said.lower is not None and said.upper is not None:
            lower, upper = said.lower.reshape(labels.shape), said.upper.reshape(labels.shape)
            inside = (lower <= labels) & (labels <= upper)
            coverage = inside.mean(axis=0)
            findings += _test_intervals(inside, promise)

    variance = None if said.std is None else said.std.reshape(n_rows, -1)[answered] ** 2
    chance = said.miss_probability
    return MonitorReport(
        findings=findings,
        n_rows=n_rows,
        abstention=float(said.abstain.mean()),
        fit_abstention=promise.abstention,
        reasons={reason: float(np.mean(said.reason == reason)) for reason in REASONS[1:]},
        fit_reasons={reason: promise.reasons.get(reason, 0.0) for reason in REASONS[1:]},
        columns=columns,
        rmse=rmse,
        expected_rmse=None if variance is None else np.sqrt(_mean(variance)),
        fit_rmse=promise.rmse,
        miss_rate=miss_rate,
        expected_miss_rate=None if chance is None else float(_mean(chance[answered])),
        fit_miss_rate=promise.miss_rate,
        interval_coverage=coverage,
        fit_targets_met=promise.targets_met,
        transformed=bool(unwrapped.label_steps),
    )


def _judge(model: Unwrapped, X: Any, y: Any) -> tuple[Assessment, Floats | None]:
    """What is said of the rows, and their labels by output, in the units of the promise."""
    inner = model._replace(label_steps=[])
    if y is None:
        return inner.assess(X), None
    labels = check_labels(model.transform_y(y))
    if hasattr(model.estimator, "partial_fit_predict"):
        decisions = prequential(model.estimator, model.transform(X), labels)
        said = inner.restate(decisions._assessment, X)
    else:
        said = inner.assess(X, LEVEL)
    if check_labels(labels, len(said.score)).size != said.prediction.size:
        raise_invalid("y", f"of shape {said.prediction.shape}", labels.shape)
    return said, labels.reshape(len(labels), -1)


def _test_refusals(said: Assessment, promise: Promise, columns: dict[Any, float]) -> Iterator[str]:
    if _too_many(said.abstain, promise.abstention, promise.n_rows, ALPHA):
        yield (
            f"{said.abstain.mean():.1%} of rows were refused, where the fit expects "
            f"{promise.abstention:.1%}. Use skreject.explain on the refused rows to see which "
            "columns raise their risk."
        )
    # A broken column can refuse a few rows in a hundred, which the total would hide.
    for reason, advice in ADVICE.items():
        refused, expected = said.reason == reason, promise.reasons.get(reason, 0.0)
        if _too_many(refused, expected, promise.n_rows, ALPHA / len(ADVICE)):
            named = Counter(c for c in said.column[refused] if c is not None)
            blame = [f"{c!r} ({columns[c]:.1%})" for c, _ in named.most_common(N_COLUMNS_NAMED)]
            where = f" The columns most often to blame: {', '.join(blame)}." if blame else ""
            yield (
                f'{refused.mean():.1%} of rows were refused as "{reason}", where the fit expects '
                f"{expected:.1%}.{where} {advice}"
            )


def _test_rmse(loss: Floats, promise: Promise) -> Iterator[str]:
    """Test `max_rmse`, or with no target for the error, the RMSE that the fit found."""
    targets = promise.targets
    if not len(loss) or (targets.max_rmse is None and targets.has_tolerance):
        return
    limits = np.atleast_1d(promise.rmse if targets.max_rmse is None else targets.max_rmse)
    if len(limits) == 1:
        loss = loss.mean(axis=1, keepdims=True)
    source = "the fit expects " if targets.max_rmse is None else "max_rmse is "
    alpha = ALPHA / len(limits) / (1 + targets.has_tolerance)
    for j, (column, limit) in enumerate(zip(loss.T, limits, strict=True)):
        if _too_large(column, limit**2, _n_answered(promise), alpha):
            yield (
                f"The answers have an RMSE of {np.sqrt(column.mean()):.4g}{_output(j, len(limits))}"
                f", where {source}{limit:.4g}. {RECALIBRATE}"
            )


def _test_misses(missed: Any, promise: Promise) -> Iterator[str]:
    target = promise.targets.max_miss_rate
    limit = promise.miss_rate if target is None else target
    source = "the fit expects " if target is None else "max_miss_rate is "
    alpha = ALPHA / (1 + (promise.targets.max_rmse is not None))
    if limit is not None and _too_many(missed, limit, _n_answered(promise), alpha):
        yield (
            f"{missed.mean():.1%} of the answers miss the tolerance, where {source}{limit:.1%}. "
            + RECALIBRATE
        )


def _test_intervals(inside: Any, promise: Promise) -> Iterator[str]:
    """Counts see errors that have grown even where heavy tails blur the RMSE."""
    n_outputs = inside.shape[1]
    for j, column in enumerate(inside.T):
        if _too_many(~column, 1 - LEVEL, promise.n_rows, ALPHA / n_outputs):
            yield (
                f"The {LEVEL:.0%} intervals hold only {column.mean():.1%} of the labels"
                f"{_output(j, n_outputs)}, so errors are larger than the model says. {RECALIBRATE}"
            )


def _too_many(happened: Any, share: float, n_fit: float, alpha: float) -> bool:
    """Whether more events happened than a `share` that was seen on `n_fit` rows can explain."""
    n_rows = len(happened)
    if not n_rows:
        return False
    # Half an event more, as under Jeffreys' prior, since the fit may have seen none by luck.
    share = (min((1 + LEEWAY) * share, 1.0) * n_fit + 0.5) / (n_fit + 1)
    variance = share * (1 - share) * (1 / n_rows + 1 / (n_fit + 1))
    # Half an event fewer is the continuity correction of a count.
    return np.count_nonzero(happened) - 0.5 > n_rows * upper_bound(share, variance, 1 - alpha)


def _too_large(loss: Floats, limit: float, n_fit: float, alpha: float) -> bool:
    """Whether the mean loss is over what a `limit` that held on `n_fit` rows can explain."""
    mean = loss.mean()
    if not (mean > limit and n_fit > 0):
        return False
    # The variance is taken relative to the mean, or one huge error would raise the bound as much
    # as the mean. Few rows can look alike by chance, so they vary at least as normal errors do.
    variance = max(np.var(loss / mean), 2.0) * (1 / len(loss) + 1 / n_fit)
    return mean > limit * upper_bound(1 + LEEWAY, variance, 1 - alpha, UNSEEN_LOSS / n_fit)


def _n_answered(promise: Promise) -> float:
    return promise.n_rows * (1 - promise.abstention)


def _mean(values: Any) -> Any:
    """The mean over rows, which is NaN for none."""
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0) / np.float64(len(values))


def _output(j: int, n_outputs: int) -> str:
    return f" in output {j}" if n_outputs > 1 else ""


def _spell(values: Any, style: str) -> str:
    return ", ".join("none" if np.isnan(v) else format(v, style) for v in np.ravel(values))
