"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from askworld.core.errors import DataError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *inputs: object) -> None:
    """Refuse an output path before the long work that would fill it. It may not be one of `inputs`."""
    target = Path(path)
    sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    if target.exists() and any(source.exists() and source.samefile(target) for source in sources):
        raise DataError(f"cannot write {target}: it is also an input")
    if target.is_dir():
        raise DataError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():
        raise DataError(f"cannot write {target}: it is a device or a pipe, not a file")
    if not target.parent.is_dir():
        raise DataError(f"cannot write {target}: there is no folder {target.parent}")


@contextmanager
def naming(path: PathLike, scratch: Path | None = None) -> Iterator[None]:
    """Put `path` in a system error that names no file, as that of a full disk does, or only the `scratch` file."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which takes the place of `path` if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        with naming(path, scratch):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)  # a private file stays private
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
