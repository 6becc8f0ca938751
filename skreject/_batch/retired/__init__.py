"""Stages that no fit makes any more. Models of earlier releases still predict with them.

Importing this package registers their tags. Their numbers belong to a format, so never tune them.
"""

from skreject._batch.retired import blend, errors, network, rows, selective

__all__ = ["blend", "errors", "network", "rows", "selective"]
