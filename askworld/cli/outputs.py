"""Keeping a mistyped `-o` from overwriting a file of another kind, such as the labels with a model."""

from pathlib import Path
from typing import NamedTuple

from askworld.core.errors import DataError
from askworld.data.files import check_writable


class OutputKind(NamedTuple):
    """A kind of file that a command writes, known by its suffix or else by its first bytes."""

    what: str
    suffix: str
    first_bytes: bytes

    def check(self, path: Path, *inputs: object) -> None:
        check_writable(path, *inputs)
        if path.exists() and self.suffix not in map(str.lower, path.suffixes):
            with path.open("rb") as stream:
                if stream.read(len(self.first_bytes)) not in (b"", self.first_bytes):
                    raise DataError(f"cannot write {path}: it already exists, and is not {self.what}")


MODEL = OutputKind("a model", ".askworld", b"PK")
REPORT = OutputKind("a report", ".html", b"<!doctype html>")
CALLS = OutputKind("a table of calls", ".csv", b"entity,attribute,verdict")
