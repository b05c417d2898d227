"""A versioned zip of JSON and arrays: how models and learned resources are stored. Reading one runs no code."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from askworld.core.arrays import State
from askworld.core.errors import ModelError
from askworld.data.files import PathLike, replacing

MAX_BYTES = 1 << 30
MAX_MANIFEST_BYTES = 64 << 20
MANIFEST = "manifest.json"


def write_archive(path: PathLike, kind: str, version: int, state: State) -> None:
    """Write `state` atomically. The same state always gives the same bytes."""
    arrays: dict[str, np.ndarray[Any, Any]] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise ModelError(f"cannot save a {type(value).__name__}: a {kind} holds only JSON values and plain arrays")
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"$array": name}

    manifest = json.dumps({"format": f"askworld {kind}", "version": version, "state": state}, default=set_aside)
    if len(manifest) > MAX_MANIFEST_BYTES or sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise ModelError(f"cannot save {path}: it would be over the limit of {MAX_BYTES >> 20} MB")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(MANIFEST, "w") as member:
            member.write(manifest.encode())
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: PathLike, kind: str, version: int) -> State:
    """Read what `write_archive` wrote, refusing a damaged, oversized or newer file."""
    if not Path(path).is_file():
        raise ModelError(f"there is no {kind} file at {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path)
            text = archive.read(MANIFEST)
            _check_format(json.loads(text), path, kind, version)
            arrays = {name: _read_array(archive, name) for name in archive.namelist() if name.endswith(".npy")}
        state: State = json.loads(text, object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item)
        return dict(state["state"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError, OSError) as error:
        raise ModelError(f"{path} is truncated, damaged or not an AskWorld {kind} ({error})") from error


def _check_size(archive: zipfile.ZipFile, path: PathLike) -> None:
    # zipfile never inflates a member past its declared size, so the declared sizes are enough to check.
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise ModelError(
            f"{path} inflates to {size >> 20} MB; the limit is {MAX_BYTES >> 20} MB,"
            f" of which {MAX_MANIFEST_BYTES >> 20} MB may be JSON"
        )


def _check_format(manifest: State, path: PathLike, kind: str, version: int) -> None:
    if manifest["format"] != f"askworld {kind}":
        raise ModelError(f"{path} is not an AskWorld {kind}: its format is {manifest['format']!r}")
    if manifest["version"] > version:
        raise ModelError(
            f"{path} has format version {manifest['version']}, and this AskWorld reads up to {version}; upgrade it"
        )


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray[Any, Any]:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} claims more data than it holds")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
