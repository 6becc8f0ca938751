"""The learners' signals and their disagreement, on the scale that the risk model takes."""

from typing import Annotated, Self

import numpy as np

from skreject._batch.held_out import out_of_fold
from skreject._batch.learners.learner import Outputs
from skreject._batch.tools.arrays import Indices, snap
from skreject._data import Floats
from skreject._storage import stage

# A signal's log levels off under this share of its typical size, since it may be exactly 0.
FLOOR = 0.1


def collect(outputs: dict[str, Outputs], blend: Floats) -> dict[str, Floats]:
    """Every learner's signals, and how far each lies from the `blend` of the same fold."""
    signals = {name: size for said in outputs.values() for name, size in said.signals.items()}
    gaps = {f"{name} gap": np.abs(said.prediction - blend) for name, said in outputs.items()}
    return signals | gaps


def with_denser(signals: dict[str, Floats], denser: dict[str, Floats]) -> dict[str, Floats]:
    """The signals of a model of all rows, from those of the folds' models, all with one fold axis.

    Such a model has nearer neighbours, whose signals are `denser`. The others are taken to move
    with those as they do from row to row, by a linear regression of their logs.
    """
    if not denser:
        return signals

    def logs(name: str, size: Floats) -> Floats:
        return np.log(size[0] + FLOOR * signals[name][0].mean(axis=0) + 1e-300)

    before, after = (
        np.column_stack([logs(name, source[name]).mean(axis=1) for name in denser])
        for source in (signals, denser)
    )
    design = before - before.mean(axis=0)
    fit = np.linalg.solve(design.T @ design + np.eye(len(denser)), design.T)
    return {
        name: size * np.exp((after - before) @ (fit @ logs(name, size)))
        for name, size in signals.items()
    } | denser


@stage("batch.signals")
class SignalScale:
    """Takes the log of each signal, and standardises it."""

    names: list[str]
    floor: Annotated[Floats, "outputs signals"]
    centre: Annotated[Floats, "outputs signals"]
    spread: Annotated[Floats, "outputs signals"]
    # Signals are followed a little beyond what was seen, and no further.
    low: Annotated[Floats, "outputs signals"]
    high: Annotated[Floats, "outputs signals"]

    @classmethod
    def fit(cls, signals: dict[str, Floats], fold: Indices, n_outputs: int) -> Self:
        """Learn from the held-out rows. A signal that never leaves 0 is dropped."""
        held = {name: out_of_fold(size, fold) for name, size in signals.items()}
        names = [name for name, size in held.items() if size.any()]
        sizes = np.zeros((len(fold), n_outputs, len(names)))
        for s, name in enumerate(names):
            sizes[..., s] = held[name]
        typical = np.median(sizes, axis=0)
        floor = FLOOR * np.where(typical > 0, typical, sizes.mean(axis=0)) + 1e-300
        logs = np.log1p(sizes / floor)
        centre, spread = logs.mean(axis=0), logs.std(axis=0) + 0.01
        low, high = ((end - centre) / spread for end in (logs.min(axis=0), logs.max(axis=0)))
        return cls(names, floor, centre, spread, low - 1, high + 1)

    def of_new_rows(self, signals: dict[str, Floats], n_rows: int) -> Floats:
        """(rows, outputs, signals): the mean over the folds' models."""
        return self._stack([logs.sum(axis=0) / len(logs) for logs in self._logs(signals)], n_rows)

    def of_held_out(self, signals: dict[str, Floats], fold: Indices) -> Floats:
        """The same from the one model that held each row out. These go with its error."""
        return self._stack([out_of_fold(logs, fold) for logs in self._logs(signals)], len(fold))

    def _logs(self, signals: dict[str, Floats]) -> list[Floats]:
        return [np.log1p(signals[name] / self.floor[:, s]) for s, name in enumerate(self.names)]

    def _stack(self, logs: list[Floats], n_rows: int) -> Floats:
        stacked = np.stack(logs, axis=2) if logs else np.zeros((n_rows, *self.floor.shape))
        return snap(((stacked - self.centre) / self.spread).clip(self.low, self.high), 12)
