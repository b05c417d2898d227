"""Taking a table's rows in random order, and putting their answers back in the table's, in bounded memory."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np

from askworld.core.answer import Answer
from askworld.jobs.batch.queries import QueryTable, Row

PART_ROWS = 25_000
MOST_PARTS = 200  # each holds a file open; a larger table has larger parts

NumberedRow = tuple[int, Row]


class ShuffledTable:
    """The rows that can be asked, dealt at random into `parts` of equal size, each in a file under `folder`."""

    def __init__(self, table: QueryTable, folder: Path, rng: np.random.Generator) -> None:
        self.parts = min(-(-table.askable // PART_ROWS), MOST_PARTS)
        self._paths, self._rng = [folder / f"part-{part}" for part in range(self.parts)], rng
        rows = enumerate(row for row in table if not row.fault)
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in self._paths]
            while block := list(islice(rows, 64 * self.parts)):
                for file, hand in zip(files, np.array_split(rng.permutation(len(block)), self.parts), strict=True):
                    file.write(_lines(block[place] for place in hand.tolist()))

    def rows(self, part: int) -> list[NumberedRow]:
        """In random order."""
        rows = msgspec.json.Decoder(NumberedRow).decode_lines(self._paths[part].read_bytes())
        return [rows[place] for place in self._rng.permutation(len(rows)).tolist()]

    def keep(self, part: int, answers: Iterable[tuple[int, Answer]]) -> None:
        """Put a part's answers, by the numbers of their rows, in the place of its rows."""
        self._paths[part].write_bytes(_lines(sorted(answers, key=itemgetter(0))))

    def answers(self) -> Iterator[Answer]:
        """In the table's order."""
        decode = msgspec.json.Decoder(tuple[int, Answer]).decode
        with ExitStack() as stack:
            parts = [map(decode, stack.enter_context(path.open("rb"))) for path in self._paths]
            yield from map(itemgetter(1), heapq.merge(*parts, key=itemgetter(0)))


def _lines(items: Iterable[object]) -> bytes:
    return msgspec.json.Encoder().encode_lines(items)
