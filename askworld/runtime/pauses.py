"""Keeping the pauses of the garbage collector and of BLAS shorter than a deadline."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_holders: list[object] = []
_limiting = threading.RLock()  # the number of threads is the whole process's, so two loops must take turns


@contextmanager
def short_collections() -> Iterator[None]:
    """Leave the objects that exist now out of collections, for a while.

    A full collection walks every imported module, which takes 20 ms in a small program and 150 ms with torch loaded.
    """
    if not _holders and gc.get_freeze_count():  # the program sees to this itself
        yield
        return
    _holders.append(None)
    gc.freeze()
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
