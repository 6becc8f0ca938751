"""Generated data from the two papers, and a way to turn a time series into rows."""

from skreject.datasets._chaotic import make_chaotic_stream
from skreject.datasets._hill import make_hill
from skreject.datasets._next_step import make_next_step

__all__ = ["make_chaotic_stream", "make_hill", "make_next_step"]
