"""One generated table, in each form that users hold it in."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.datasets import make_friedman1

FORMS = ("array", "pandas", "polars", "dicts")
N_NUMBERS = 5


def draw(n_rows, form, seed=1):
    """Friedman's first problem, beside a number with gaps, two categories and two dates.

    One category is text and one is declared; one date is ISO text and one is a time stamp. The
    array holds the categories' codes and the dates as numbers.
    """
    rng = np.random.default_rng(seed)
    numbers, y = make_friedman1(n_rows, n_features=N_NUMBERS, random_state=seed)
    gaps = np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows))
    shop, kind, day, second = rng.integers([40, 4, 1000, 10**8], size=(n_rows, 4)).T
    y += shop % 3 + rng.normal(0, 1 + kind)
    if form == "array":
        return np.column_stack([numbers, gaps, shop, kind, day, second]), y

    columns = {f"x{j}": values for j, values in enumerate([*numbers.T, gaps])} | {
        "shop": np.char.add("shop ", shop.astype(str)),
        "kind": np.array(list("abcd"))[kind],
        "day": (np.datetime64("2023-01-01") + day).astype(str),
        "stamp": (np.datetime64("2023-01-01", "s") + second).astype("datetime64[us]"),
    }
    if form == "pandas":
        return pd.DataFrame(columns).astype({"kind": "category"}), pd.Series(y)
    frame = pl.DataFrame(columns, nan_to_null=True).cast({"kind": pl.Categorical})
    return (frame, pl.Series(y)) if form == "polars" else (frame.to_dicts(), y)


def draw_scores(n_rows, form):
    """Labels, predictions and scores."""
    columns = np.random.default_rng(0).normal(size=(3, n_rows))
    return map({"array": np.asarray, "pandas": pd.Series, "polars": pl.Series}[form], columns)


def first_numbers(X):
    """The columns that a linear model can take as they are."""
    return np.asarray(getattr(X, "iloc", X)[:, :N_NUMBERS])
