"""The learners' signals and their disagreement, on the scale that the risk model takes."""

from typing import Annotated, Self

import numpy as np

from skreject._batch.blending import held_out
from skreject._batch.learners.learner import Outputs
from skreject._batch.rows import Indices, snap
from skreject._data import Floats
from skreject._storage import stage

# A signal's log levels off under this share of its typical size, since it may be exactly 0.
FLOOR = 0.1


def collect(outputs: dict[str, Outputs], blend: Floats) -> dict[str, Floats]:
    """Every learner's signals, and how far each lies from the `blend` of the same fold."""
    signals = {name: size for said in outputs.values() for name, size in said.signals.items()}
    gaps = {f"{name} gap": np.abs(said.prediction - blend) for name, said in outputs.items()}
    return signals | gaps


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
        held = {name: held_out(size, fold) for name, size in signals.items()}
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
        """The same from the one model that held each row out. These go with honest errors."""
        return self._stack([held_out(logs, fold) for logs in self._logs(signals)], len(fold))

    def as_if_new(
        self, signals: dict[str, Floats], denser: dict[str, Floats], fold: Indices
    ) -> Floats:
        """The same as it would be for new rows. These give the right share over a threshold.

        A model that is refitted on all rows has nearer neighbours than a fold's, whose signals are
        `denser`. The other signals are taken to move with those as they do from row to row.
        """
        usual = self._stack([_as_if_unseen(logs, fold) for logs in self._logs(signals)], len(fold))
        known = [s for s, name in enumerate(self.names) if name in denser]
        if not known:
            return usual
        change = (self.of_held_out(signals | denser, fold) - usual)[..., known]
        for j in range(usual.shape[1]):
            design = usual[:, j, known] - usual[:, j, known].mean(axis=0)
            gram = design.T @ design + np.eye(len(known))
            usual[:, j] += change[:, j] @ np.linalg.solve(gram, design.T @ usual[:, j])
        return snap(usual.clip(self.low, self.high), 12)

    def _logs(self, signals: dict[str, Floats]) -> list[Floats]:
        return [np.log1p(signals[name] / self.floor[:, s]) for s, name in enumerate(self.names)]

    def _stack(self, logs: list[Floats], n_rows: int) -> Floats:
        stacked = np.stack(logs, axis=2) if logs else np.zeros((n_rows, *self.floor.shape))
        return snap(((stacked - self.centre) / self.spread).clip(self.low, self.high), 12)


def _as_if_unseen(values: Floats, fold: Indices) -> Floats:
    """The mean of a signal over the folds' models, had none of them trained on the rows.

    One model's signal is noisier than the mean that a new row gets, and its signal for its own
    training rows is biased, so neither gives the right quantile. Here each model's values on its
    training rows are moved, rank by rank, to those on its test rows.
    """
    moved = values.transpose(0, 2, 1).copy()
    for k, model in enumerate(moved if len(moved) > 1 else []):
        seen = fold != k
        for column in model if not seen.all() else []:
            # Equal values share a rank, so that ties stay ties.
            _, rank, counts = np.unique(snap(column[seen]), return_inverse=True, return_counts=True)
            levels = (np.cumsum(counts) - counts / 2) / max(seen.sum(), 1)
            reference = np.sort(column[~seen])
            steps = (np.arange(len(reference)) + 0.5) / len(reference)
            column[seen] = np.interp(levels, steps, reference)[rank]
    return moved.mean(axis=0).T
