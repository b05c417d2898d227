"""What a batch came to."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from askworld.core.answer import Answer


class Summary(msgspec.Struct):
    """Covers the whole table, with any rows that an earlier, stopped run answered."""

    rows: int = 0
    yes: int = 0
    no: int = 0
    unknown: int = 0
    bad: int = 0
    spent: float = 0.0  # with the polls that were in flight when a run was stopped
    failed_polls: dict[str, int] = {}  # by resource: errors and timeouts
    resumed: int = 0  # the rows that were already answered when this run began
    note: str | None = None  # why a precision could not be certified
    answers: list[Answer] = []  # kept only when there is no output file

    def __repr__(self) -> str:
        return f"<Summary: {self}>"

    def __str__(self) -> str:
        asked = self.rows - self.bad
        parts = [
            f"{self.rows:,} rows: {self.yes:,} yes, {self.no:,} no, {self.unknown:,} unknown"
            + (f", {self.bad:,} bad" if self.bad else ""),
            f"spent {self.spent:,.10g} ({self.spent / max(asked, 1):,.4g} a query)",
        ]
        if self.failed_polls:
            parts.append("failed polls: " + ", ".join(f"{name} {n:,}" for name, n in self.failed_polls.items()))
        return "; ".join(parts)

    def count(self, answers: Sequence[Answer], bad: int) -> None:
        verdicts = Counter(answer.verdict for answer in answers)
        self.rows += len(answers) + bad
        self.yes += verdicts["yes"]
        self.no += verdicts["no"]
        self.unknown += verdicts["unknown"]
        self.bad += bad
        self.note = next((answer.note for answer in answers if answer.note), self.note)
        failed = [poll.resource for answer in answers for poll in answer.polls if poll.status in ("error", "timeout")]
        self.failed_polls = dict(Counter(self.failed_polls) + Counter(failed))
