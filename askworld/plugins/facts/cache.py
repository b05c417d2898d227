"""Arrays derived from a table, kept beside it as `.npy` files. They are memory-mapped, so any size opens at once."""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from askworld.data.files import replacing
from askworld.data.labels import predicate_key
from askworld.data.tables import TableSource
from askworld.plugins.facts.table import PAIR, check_file

VERSION = 3  # raise it whenever the layout, the normalising of names or any derived array changes

Arrays = dict[str, np.ndarray[Any, Any]]
Valued = Mapping[str, bool]  # by the `predicate_key` of each predicate that takes a value, whether it is a choice

log = logging.getLogger("askworld")


def cached(source: TableSource, kind: str, derive: Callable[[TableSource, Valued], Arrays], valued: Valued) -> Arrays:
    """`derive(source, valued)`, done again only if the table's bytes have changed or the cache is damaged or outdated.

    A table that has a `valued` predicate reads differently, so it is cached apart for each set of those.
    """
    if not isinstance(source, str | os.PathLike):
        return derive(source, valued)
    table = Path(source)
    folder, stamp = table.with_name(f"{table.name}.{kind}-cache"), _stamp(table)
    variant = f"{stamp}-{hashlib.sha256(ascii(sorted(valued.items())).encode()).hexdigest()[:16]}"

    def name_for(arrays: Arrays) -> str:
        predicates = (predicate_key(name.partition(PAIR)[0]) for name in arrays["predicates"].tolist())
        return variant if valued and any(name in valued for name in predicates) else stamp

    for name in stamp, variant:
        with suppress(OSError, ValueError):
            if name_for(arrays := _load(folder, name)) == name:
                return arrays
    arrays = derive(table, valued)
    if _stamp(table) == stamp:  # or else the table was edited meanwhile
        try:
            _clear(folder, stamp)
            _save(folder, name_for(arrays), arrays)
            return _load(folder, name_for(arrays))
        except OSError as error:
            log.warning("cannot write %s (%s), so it will be built again next time", folder, error.strerror)
    return arrays


def _stamp(table: Path) -> str:
    """What starts the name of each cached file, so that arrays from two versions of a table are never mixed."""
    check_file(table)
    with table.open("rb") as stream:
        return f"v{VERSION}-{hashlib.file_digest(stream, 'sha256').hexdigest()[:32]}"


def _clear(folder: Path, stamp: str) -> None:
    """Make the folder, and remove what came from other versions of the table."""
    if folder.is_file():  # version 1 was a single file
        folder.unlink(missing_ok=True)
    folder.mkdir(exist_ok=True)
    for path in folder.glob("v*-*.npy"):
        if not path.name.startswith(stamp):
            path.unlink(missing_ok=True)


def _save(folder: Path, stamp: str, arrays: Arrays) -> None:
    # The list of names goes last, so that a cache which is half written does not load.
    for name, array in (arrays | {"names": np.array(list(arrays))}).items():
        with replacing(folder / f"{stamp}.{name}.npy") as scratch:
            np.save(scratch, array, allow_pickle=False)


def _load(folder: Path, stamp: str) -> Arrays:
    def mapped(name: str) -> np.ndarray[Any, Any]:
        # `open_memmap` refuses pickles and short files. A plain array is quicker to slice than a `memmap`.
        return np.asarray(np.lib.format.open_memmap(folder / f"{stamp}.{name}.npy", mode="r"))

    return {name: mapped(name) for name in mapped("names").tolist()}
