"""Stages that no fit makes any more. Models stored by 0.1.0 predict with them, as they did then.

Importing this package registers their tags. Their numbers belong to that format, and are not tuned.
"""

from skreject._batch.retired import network, rows, selective

__all__ = ["network", "rows", "selective"]
