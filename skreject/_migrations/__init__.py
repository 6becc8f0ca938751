"""Takes an estimator's stored state from an earlier format to the present one, a step at a time.

The step from format N to the next is `formatN_batch.py` or `formatN_stream.py`. Each has a function
`migrate(kind, state)`, where `kind` is the name of the public class and `state` its attributes as
plain values and tagged dicts. A step imports nothing else of skreject, so once its two formats are
released it never changes.
"""

from typing import Any

from skreject._migrations import format1_batch, format1_stream, format2_batch, format2_stream
from skreject._migrations.format1_paths import restore_estimator_paths, restore_state_paths

__all__ = ["restore_estimator_paths", "restore_state_paths", "upgrade"]

BATCH_ESTIMATORS = {"AbstainingRegressor", "CertifiedRegressor", "SelectiveRegressor"}
BATCH_STEPS = [format1_batch.migrate, format2_batch.migrate]
STREAM_STEPS = [format1_stream.migrate, format2_stream.migrate]


def upgrade(kind: str, state: dict[str, Any], version: int) -> dict[str, Any]:
    """The present format's state for that of `version`. The estimator may be unfitted."""
    steps = BATCH_STEPS if kind in BATCH_ESTIMATORS else STREAM_STEPS
    for migrate in steps[version - 1 :]:
        state = migrate(kind, state)
    return state
