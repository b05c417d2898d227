"""A batch's output: answers as JSON lines or CSV, each followed by its row's other cells."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from pathlib import Path

import msgspec

from askworld.core.answer import Answer
from askworld.core.catalog import Poll
from askworld.core.errors import DataError
from askworld.data.cells import column_key
from askworld.data.tables import write_rows
from askworld.jobs.batch.queries import Row
from askworld.jobs.summary import Summary

KEYS = Answer.__struct_fields__
PLAIN_KEYS = [key for key in KEYS if key not in ("value", "unavailable", "polls", "candidates")]
VALUE_CELLS: dict[object, str] = {True: "true", False: "false", None: ""}
# JSON allows these in a string, but `str.splitlines` and some editors would break the line there.
LINE_SEPARATORS = "\x85\u2028\u2029"


class JsonLines:
    header = b""

    def __init__(self, others: Sequence[str]) -> None:
        self._others = _clear_of_answer_keys(others)
        self._encoder = msgspec.json.Encoder()

    def encode(self, rows: Sequence[Row], answers: Sequence[Answer]) -> bytes:
        encode = self._encoder.encode
        if self._others:
            data = b"".join(
                b"%b,%b\n" % (encode(answer)[:-1], encode(dict(zip(self._others, row.others, strict=True)))[1:])
                for row, answer in zip(rows, answers, strict=True)
            )
        else:
            data = self._encoder.encode_lines(answers)
        if not data.isascii():
            for separator in LINE_SEPARATORS:
                data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
        return data


class Csv:
    def __init__(self, others: Sequence[str]) -> None:
        self.header = _csv(
            [[*PLAIN_KEYS, "unavailable", "polls", "value", "candidates", *_clear_of_answer_keys(others)]]
        )

    def encode(self, rows: Sequence[Row], answers: Sequence[Answer]) -> bytes:
        plain, brief = attrgetter(*PLAIN_KEYS), attrgetter("resource", "predicate", "status")
        return _csv(
            (
                *plain(answer),
                "; ".join(map(" ".join, answer.unavailable.items())) if answer.unavailable else "",
                "; ".join(starmap(_poll_text, map(brief, answer.polls))),
                VALUE_CELLS.get(answer.value, answer.value),
                msgspec.json.encode(answer.candidates).decode() if answer.candidates else "",
                *row.others,
            )
            for row, answer in zip(rows, answers, strict=True)
        )


Format = JsonLines | Csv


class AnswerWriter:
    """Writes each answer beside its row, with the bad rows in their places, and counts them all in `summary`."""

    def __init__(self, rows: Iterator[Row], format: Format, write: Callable[[bytes], object], summary: Summary) -> None:
        self._rows, self._format, self._write, self.summary = rows, format, write, summary

    def add(self, answers: Sequence[Answer]) -> None:
        rows, lines = [], []
        for answer in answers:
            while (row := next(self._rows)).fault:
                rows.append(row)
                lines.append(row.refusal())
            rows.append(row)
            lines.append(answer)
        self._write(self._format.encode(rows, lines))
        self.summary.count(answers, bad=len(rows) - len(answers))

    def finish(self) -> None:
        """Write the bad rows that follow the last answer."""
        for row in self._rows:
            self._write(self._format.encode([row], [row.refusal()]))
            self.summary.count([], bad=1)


def format_of(output: Path) -> type[Format]:
    formats: dict[str, type[Format]] = {".jsonl": JsonLines, ".csv": Csv}
    if output.suffix.lower() not in formats:
        raise DataError(f"cannot write {output}: name it .jsonl or .csv")
    return formats[output.suffix.lower()]


def _clear_of_answer_keys(columns: Sequence[str]) -> list[str]:
    """A column such as `reason` becomes `input_reason`."""
    names = []
    for name in columns:
        if column_key(name) in KEYS:
            while name in columns:
                name = f"input_{name}"
        names.append(name)
    return names


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    write_rows(text, rows)
    return text.getvalue().encode()


@lru_cache(10_000)
def _poll_text(resource: str, predicate: str | None, status: str) -> str:
    poll = Poll(resource, predicate)
    return str(poll) if status == "ok" else f"{poll} {status}"
