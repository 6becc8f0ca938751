"""A weighted sum of the learners' predictions."""

from typing import Annotated

import numpy as np

from skreject._batch.columns.scaling import Rows
from skreject._batch.learners.learner import Learner, Outputs
from skreject._data import Floats
from skreject._storage import stage


@stage("batch.blend")
class Blend:
    """A weight for each learner and output, and an intercept that keeps the prediction a mean."""

    weights: dict[str, Annotated[Floats, "outputs"]]  # of the learners that have any
    intercept: Annotated[Floats, "outputs"]

    @property
    def learners(self) -> list[str]:
        """The learners that the prediction needs."""
        return list(self.weights)

    def predict(self, learners: dict[str, Learner], rows: Rows) -> Floats:
        """The prediction for new rows, without any signal."""
        outputs = {name: learners[name].predict(rows, signals=False) for name in self.learners}
        return self.combine(outputs, len(rows)).mean(axis=0)

    def combine(self, outputs: dict[str, Outputs], n_rows: int) -> Floats:
        """The blend of each fold's models, as (folds or 1, rows, outputs)."""
        blend = np.tile(self.intercept, (1, n_rows, 1))
        for name, weight in self.weights.items():
            blend = blend + weight * outputs[name].prediction
        return blend
