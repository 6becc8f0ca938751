"""The blend of format 2, in which the neighbours' share fell with their distance."""

from typing import Annotated

from skreject._batch.blend.weights import Blend
from skreject._batch.learners.learner import Outputs
from skreject._batch.learners.neighbors import NEIGHBORS
from skreject._data import Floats
from skreject._storage import stage


@stage("format2.blend")
class BlendByDistance(Blend):
    """The weighted sum, moved toward the neighbours' prediction."""

    # Their share at no distance and at a great one, and the distance halfway between.
    local: Annotated[Floats, "2 outputs"]
    halfway: float

    @property
    def learners(self) -> list[str]:
        return [*self.weights, NEIGHBORS]

    def combine(self, outputs: dict[str, Outputs], n_rows: int) -> Floats:
        blend, near = super().combine(outputs, n_rows), outputs[NEIGHBORS]
        close = self.halfway / (self.halfway + near.signals["distance"])
        share = close * self.local[0] + (1 - close) * self.local[1]
        return blend + share * (near.prediction - blend)
