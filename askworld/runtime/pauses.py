"""Keeping the pauses of the garbage collector and of BLAS shorter than a deadline."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_holders: list[object] = []
_modules_frozen = 0
_limiting = threading.RLock()  # the number of threads is the whole process's, so two loops must take turns


@contextmanager
def short_collections() -> Iterator[None]:
    """Leave the objects that exist now out of collections, for a while.

    A full collection walks every imported module, which takes 20 ms in a small program and 150 ms with torch loaded.
    Whatever is frozen stays so until the last holder leaves, garbage included. So a later holder freezes again only
    after new imports, or each world that came and went would be kept.
    """
    global _modules_frozen
    if not _holders and gc.get_freeze_count():  # the program sees to this itself
        yield
        return
    if not _holders or len(sys.modules) > _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.freeze()
    _holders.append(None)
    try:
        yield
    finally:
        _holders.pop()
        if not _holders:
            gc.unfreeze()


class BlasThreads:
    """NumPy's matrix library. On a busy machine, waiting for its helper threads made a batch five times slower."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        with _limiting, self._libraries.limit(limits=1):
            yield


def _renew_lock() -> None:
    """A thread that held the lock at a fork is not there in the child to release it."""
    global _limiting
    _limiting = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)
