"""Compiled twins of the three slowest steps of scoring. They give what NumPy gives, sooner.

Loading them takes about half a second, and on a new machine some seconds more to compile. So a
process that scores a few rows at a time never loads them, and no small call waits for them after
the first.
"""

from importlib import import_module
from typing import Any

# A process's first call loads the kernels from this many rows, since it has to wait anyway.
FIRST_CALL_ROWS = 128
# A later one does from so many that NumPy would take longer than the loading.
LATER_CALL_ROWS = 20_000

# The module `compiled`, once it is loaded.
loaded: Any = None
_is_first_call = True


def load() -> None:
    """Make the kernels ready, unless numba has been told not to compile."""
    global loaded
    if loaded is None and not import_module("numba").config.DISABLE_JIT:
        loaded = import_module(f"{__name__}.compiled")


def load_for(n_rows: int) -> None:
    """Load them if that is worth it to a call that scores so many rows."""
    global _is_first_call
    if n_rows >= (FIRST_CALL_ROWS if _is_first_call else LATER_CALL_ROWS):
        load()
    _is_first_call = False
