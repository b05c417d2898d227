"""Arrays derived from a table, kept in a file beside it. The file is mapped, not read, so any size opens at once."""

import hashlib
import logging
import math
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from askworld.data.files import replacing
from askworld.data.tables import TableSource
from askworld.plugins.facts.table import check_file

VERSION = 1  # raise it whenever the layout, the normalising of names or any derived array changes
ALIGNMENT = 64

Arrays = dict[str, np.ndarray[Any, Any]]

log = logging.getLogger("askworld")


def cached(source: TableSource, kind: str, derive: Callable[[TableSource], Arrays]) -> Arrays:
    """`derive(source)`, done again only if the table's bytes have changed or the cache is damaged or outdated."""
    if not isinstance(source, str | os.PathLike):
        return derive(source)
    table = Path(source)
    cache, stamp = table.with_name(f"{table.name}.{kind}-cache"), _stamp(table, kind)
    if (arrays := _mapped(cache, stamp)) is not None:
        return arrays
    arrays = derive(table)
    if _stamp(table, kind) == stamp:
        try:
            _write(cache, stamp, arrays)
        except OSError as error:
            log.warning("cannot write %s (%s), so it will be built again next time", cache, error.strerror)
    return _mapped(cache, stamp) or arrays


def _stamp(table: Path, kind: str) -> bytes:
    check_file(table)
    with table.open("rb") as stream:
        return f"askworld {kind} cache {VERSION} {hashlib.file_digest(stream, 'sha256').hexdigest()}\n".encode()


def _write(cache: Path, stamp: bytes, arrays: Arrays) -> None:
    """The stamp, a line of names, then each array in NumPy's own format."""
    with replacing(cache) as scratch, scratch.open("wb") as stream:
        stream.write(stamp + " ".join(arrays).encode() + b"\n")
        for array in arrays.values():
            _align(stream)
            np.lib.format.write_array(stream, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)


def _mapped(cache: Path, stamp: bytes) -> Arrays | None:
    try:
        with cache.open("rb") as stream:
            if stream.read(len(stamp)) != stamp:
                return None
            memory = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return {name: _next_array(stream, memory) for name in stream.readline().decode().split()} or None
    except (OSError, ValueError):
        return None


def _next_array(stream: IO[bytes], memory: mmap.mmap) -> np.ndarray[Any, Any]:
    _align(stream)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    array = np.frombuffer(memory, dtype, math.prod(shape), stream.tell())
    stream.seek(array.nbytes, os.SEEK_CUR)
    return array.reshape(shape)


def _align(stream: IO[bytes]) -> None:
    stream.seek(-stream.tell() % ALIGNMENT, os.SEEK_CUR)
