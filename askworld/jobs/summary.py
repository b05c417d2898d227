"""What a batch came to."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from askworld.certify.monitor import ChangeMonitor, advice
from askworld.core.answer import Answer
from askworld.core.errors import listed


class Summary(msgspec.Struct):
    """What a batch came to, over the whole table, with any rows that an earlier, stopped run answered.

    Attributes:
        rows: All of them: `yes`, `no`, `answered` with a value, `unknown`, and `bad` ones that could not be asked.
        spent: With an estimate for the polls that were in flight when a run was killed.
        failed_polls: Errors and timeouts, by resource.
        changed: The resources whose responses stopped fitting their recording.
        resumed: The rows that were already answered when this run began.
        note: Why a precision could not be certified.
        answers: Kept only when there is no output file.
    """

    rows: int = 0
    yes: int = 0
    no: int = 0
    unknown: int = 0
    bad: int = 0
    spent: float = 0.0
    failed_polls: dict[str, int] = {}
    changed: list[str] = []
    resumed: int = 0
    note: str | None = None
    answers: list[Answer] = []
    answered: int = 0

    def __repr__(self) -> str:
        return f"<Summary: {self}>"

    def __str__(self) -> str:
        asked = self.rows - self.bad
        given = [f"{self.yes:,} yes, {self.no:,} no"] * bool(self.yes or self.no or not self.answered)
        given += [f"{self.answered:,} answered"] * bool(self.answered)
        parts = [
            f"{self.rows:,} rows: {', '.join(given)}, {self.unknown:,} unknown"
            + (f", {self.bad:,} bad" if self.bad else ""),
            f"spent {self.spent:,.10g} ({self.spent / max(asked, 1):,.4g} a query)",
        ]
        if self.failed_polls:
            parts.append("failed polls: " + ", ".join(f"{name} {n:,}" for name, n in self.failed_polls.items()))
        if self.changed:
            parts.append(f"changed since recording: {listed(self.changed)}; {advice(self.changed)}")
        return "; ".join(parts)

    def note_changes(self, monitor: ChangeMonitor) -> None:
        self.changed = sorted({*self.changed, *(change.resource for change in monitor.changes)})

    def count(self, answers: Sequence[Answer], bad: int) -> None:
        verdicts = Counter(answer.verdict for answer in answers)
        self.rows += len(answers) + bad
        self.yes += verdicts["yes"]
        self.no += verdicts["no"]
        self.answered += verdicts["answered"]
        self.unknown += verdicts["unknown"]
        self.bad += bad
        self.note = next((answer.note for answer in answers if answer.note), self.note)
        failed = [poll.resource for answer in answers for poll in answer.polls if poll.status in ("error", "timeout")]
        self.failed_polls = dict(Counter(self.failed_polls) + Counter(failed))
