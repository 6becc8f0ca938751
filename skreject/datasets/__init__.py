"""Generated data from the two papers."""

from skreject.datasets._hill import make_hill

__all__ = ["make_hill"]
