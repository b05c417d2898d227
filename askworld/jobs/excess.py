"""The part of a batch's ledger that was reserved for calls in flight at a kill, and was probably never billed."""

from contextlib import suppress
from pathlib import Path

from askworld.runtime.ledger_files import CELL


class Excess:
    """One number in a file, changed in place so that a kill cannot tear it. Caps take no notice of it.

    Attributes:
        earlier: What the runs before this one left.
    """

    def __init__(self, path: Path, *, keep: bool) -> None:
        path.touch()
        self._stream = path.open("rb+", buffering=0)
        saved = self._stream.read(CELL.size)
        self.earlier: float = CELL.unpack(saved)[0] if keep and len(saved) == CELL.size else 0.0
        self._total = self.earlier
        self.add(0.0)

    def add(self, amount: float) -> None:
        self._total += amount
        if not self._stream.closed:  # a call may end after the batch
            with suppress(OSError):  # the ledger will report a full disk
                self._stream.seek(0)
                self._stream.write(CELL.pack(self._total))

    def close(self) -> None:
        self._stream.close()
