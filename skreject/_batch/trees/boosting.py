"""Gradient boosting with LightGBM, which only `fit` imports."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from skreject._batch.columns.scaling import Singles
from skreject._batch.tools.arrays import Indices
from skreject._batch.trees.forest import (
    FlatForest,
)
from skreject._batch.trees.reading import read_trees
from skreject._data import Floats

# One thread per model gives the same trees on any machine, and is safe after a fork.
COMMON = {"num_threads": 1, "force_col_wise": True, "verbose": -1, "feature_pre_filter": False}
# The held-out loss is read every so many rounds, and may fail to improve so many times.
ROUNDS_PER_CHECK = 10
PATIENCE = 2

P = ParamSpec("P")
T = TypeVar("T")


def _import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise OSError(
            f"Fitting needs LightGBM, whose library could not be loaded ({error}). It uses the "
            "system's OpenMP: run `apt-get install libgomp1` on Debian or Ubuntu, `dnf install "
            "libgomp` on Fedora, `apk add libgomp` on Alpine, or `brew install libomp` on macOS."
        ) from error
    return lightgbm


def _in_own_thread(method: Callable[P, T]) -> Callable[P, T]:
    """LightGBM keeps its verbosity per thread, so in the caller's, ours would silence theirs."""

    @wraps(method)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(method, *args, **kwargs).result()

    return run


class Boosted(NamedTuple):
    """Some trees, and what each column has gained them."""

    forest: FlatForest  # one sum per split
    gain: Floats  # (columns,): the fall in the summed training loss


class Booster:
    """Binned columns, on which any number of targets can be fitted."""

    @_in_own_thread
    def __init__(
        self, x: Singles, categorical: list[int], weight: Floats, seed: int, **settings: Any
    ) -> None:
        lightgbm = _import_lightgbm()
        self.n_columns, self.weight = x.shape[1], weight
        self.settings = COMMON | {"seed": seed} | settings
        # LightGBM needs a column, even if there is nothing to learn from.
        x = x if x.size else np.zeros((len(x), 1), np.float32)
        self.data = lightgbm.Dataset(
            x, np.zeros(len(x)), categorical_feature=categorical, params=self.settings
        ).construct()

    @_in_own_thread
    def fit(
        self,
        target: Floats,
        splits: Sequence[tuple[Indices, Indices | None]],
        most_rounds: int,
        *,
        usable: Any = None,
        report: Callable[[str], None] = lambda _: None,
        **settings: Any,
    ) -> Boosted:
        """One model per split, from a score of 0, on the columns `usable` by the split.

        All stop at the one round that is best for their test rows together. Each stopping at its
        own best would make those rows' errors too small.
        """
        lightgbm = _import_lightgbm()
        models = []
        for k, (train, test) in enumerate(splits):
            allowed = {} if usable is None else {"feature_contri": usable[k].astype(float).tolist()}
            model = lightgbm.Booster(
                self.settings | settings | allowed, self._subset(train, target)
            )
            if test is not None:
                model.add_valid(self._subset(test, target), "test")
            models.append(model)

        def held_out_loss() -> float:
            return sum(entry[2] for model in models for entry in model.eval_valid())

        tested = splits[0][1] is not None
        best_loss, best = held_out_loss(), 0
        for done in range(ROUNDS_PER_CHECK, most_rounds + 1, ROUNDS_PER_CHECK):
            for model in models:
                report(f"round {done}")
                for _ in range(ROUNDS_PER_CHECK):
                    model.update()
            loss = held_out_loss()
            # A gain of under a thousandth is not worth its trees at prediction.
            if not tested or loss < best_loss - 1e-3 * abs(best_loss):
                best_loss, best = loss, done
            elif done - best >= PATIENCE * ROUNDS_PER_CHECK:
                break
        texts = [model.model_to_string(best) if best else "" for model in models]
        gain = np.sum([model.feature_importance("gain", best) for model in models], 0) * (best > 0)
        return Boosted(
            FlatForest.join([read_trees(text) for text in texts]), gain[: self.n_columns]
        )

    def _subset(self, rows: Indices, target: Floats) -> Any:
        subset = self.data.subset(rows.tolist()).construct()
        subset.set_label(target[rows]).set_weight(self.weight[rows] + 1e-9)
        return subset.set_init_score(np.zeros(len(rows)))
