"""The strongest peer on real streams: LightGBM on columns and lagged labels, refitted often."""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

REFIT_EVERY = 500
HISTORY = 8000


def as_peer_features(frame):
    """Dates as numbers and text as categories."""
    frame = frame.copy()
    for name in frame.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]]:
        dates = pd.to_datetime(frame[name], format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            frame[name] = (dates - dates.iloc[0]).dt.total_seconds()
        else:
            frame[name] = frame[name].astype("category")
    return frame


def refitted_lightgbm(frame, y, delay, rows_per_day, start):
    """Each row's prediction and expected loss from `start` on, by the labels that had arrived.

    The peer is told the length of a day, and gets the labels of one, two and seven days before.
    Its error model is a Gamma regression on its own earlier out-of-sample errors.
    """
    X, labels = as_peer_features(frame), pd.Series(y, index=frame.index)
    seasonal = [days * rows_per_day for days in (1, 2, 7) if days * rows_per_day > delay + 3]
    for lag in [delay + 1, delay + 2, delay + 3, *seasonal]:
        X[f"lag_{lag}"] = labels.shift(lag)
    prediction, risk = np.full((2, len(y)), np.nan)
    options = {"learning_rate": 0.05, "n_jobs": 1, "verbose": -1, "random_state": 0}
    for now in range(REFIT_EVERY, len(y), REFIT_EVERY):
        known, ahead = (
            slice(max(now - delay - HISTORY, 0), now - delay),
            slice(now, now + REFIT_EVERY),
        )
        model = LGBMRegressor(n_estimators=300, **options).fit(X[known], y[known])
        prediction[ahead] = model.predict(X[ahead])
        if now >= start:
            judged = slice(max(known.start, REFIT_EVERY), known.stop)
            signals, loss = X.assign(prediction=prediction), (y - prediction)[judged] ** 2
            errors = LGBMRegressor(objective="gamma", num_leaves=15, **options)
            errors.fit(signals[judged], loss + 1e-4 * loss.mean())
            risk[ahead] = errors.predict(signals[ahead])
    return prediction, risk


def rmse_in_hindsight(loss, risk, share):
    """The RMSE of the rows that are left when the riskiest `share` is refused."""
    kept = np.argsort(risk, kind="stable")[: round((1 - share) * len(risk))]
    return float(np.sqrt(loss[kept].mean()))
