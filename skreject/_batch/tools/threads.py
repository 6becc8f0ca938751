"""Keeps BLAS to one thread. Our products are small, and its idle threads spin on other cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_LOCK = threading.Lock()
_LIMIT = ExitStack()
_n_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of calls that overlap, the last to leave lifts it."""
    global _n_users
    with _LOCK:
        if not _n_users:
            _LIMIT.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _LOCK:
            _n_users -= 1
            if not _n_users:
                _LIMIT.close()
