"""The held-out rows and what the learners said of them, from which all later stages learn."""

import numpy as np

from skreject._batch.columns.scaling import ISOLATION, Rows, isolated
from skreject._batch.learners.learner import Outputs, TrainingSet
from skreject._batch.tools.arrays import Indices, Mask
from skreject._data import LARGEST_VALUE, Floats


def out_of_fold(values: Floats, fold: Indices) -> Floats:
    """From (folds, rows, ...), each row's value from the model that did not see it."""
    return values[fold if len(values) > 1 else 0, np.arange(len(fold))]


class HeldOut:
    """The rows `data.judged`."""

    def __init__(self, data: TrainingSet, outputs: dict[str, Outputs]) -> None:
        self.data, self.scale, self.rows = data, data.label_scale, data.rows(data.judged)
        self.fold, self.cluster = data.folds.fold[data.judged], data.folds.cluster[data.judged]
        self.labels, self.y = data.labels[data.judged], data.y[data.judged]
        # A user's model may fail on some rows. Those are invalid, and teach nothing.
        every = [v for said in outputs.values() for v in (said.prediction, *said.signals.values())]
        self.valid = np.all([(np.abs(v) <= LARGEST_VALUE).all(axis=(0, 2)) for v in every], axis=0)
        self.outputs = {
            name: Outputs(
                np.where(self.valid[:, None], said.prediction, self.scale.centre),
                {key: np.where(self.valid[:, None], size, 0) for key, size in said.signals.items()},
            )
            for name, said in outputs.items()
        }
        # Nor does a row with an isolated outlier among its features: such a new row is refused.
        self.weight = data.weight[data.judged] * self.valid * ~_has_outlier(self.rows) + 1e-12

    def errors(self, prediction: Floats) -> Floats:
        """Standardised errors, with 0 where the label is an isolated outlier."""
        inlier = self.data.weight[self.data.judged, None] > 0
        return (self.labels - prediction) / self.scale.spread * inlier


def _has_outlier(rows: Rows) -> Mask:
    standard = np.nan_to_num(rows.standard)
    far = standard[:, (np.abs(standard) > ISOLATION).any(axis=0)]
    return isolated(np.abs(far - np.median(far, axis=0)))
