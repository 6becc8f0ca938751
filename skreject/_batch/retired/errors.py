"""The errors' distribution of format 2, which had quantiles for each band of the deviation."""

from typing import Annotated

import numpy as np

from skreject._batch.calibration.errors import ErrorDistribution
from skreject._data import Floats
from skreject._storage import stage


@stage("format2.errors")
class BandedErrors(ErrorDistribution):
    """Its intervals are interpolated between the bands."""

    bands: Annotated[Floats, "outputs bands levels"]
    band_centres: Annotated[Floats, "outputs bands"]  # the log of the deviation

    def _quantile(self, odds: float, std: Floats) -> Floats:
        z = np.empty(std.shape)
        for j, (bands, centres) in enumerate(zip(self.bands, self.band_centres, strict=True)):
            quantiles = [np.interp(odds, self.log_odds, band) for band in bands]
            z[:, j] = np.interp(np.log(std[:, j]), centres, quantiles)
        return z
