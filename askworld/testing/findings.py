"""What a check of the contract found."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Check = Literal["start", "types", "choices", "misses", "seconds", "price", "blocking", "cancel", "fingerprint", "stop"]


class Finding(NamedTuple):
    """The result of one check, with a sentence that says what was seen."""

    check: Check
    status: Literal["ok", "warn", "fail"]
    detail: str


@dataclass(repr=False)
class Report:
    """What `check_resource` found, and what its polls cost. In a test, write `assert report.ok, report`."""

    resource: str
    findings: list[Finding] = field(default_factory=list)
    polls: int = 0
    spent: float = 0.0

    @property
    def failed(self) -> list[Check]:
        return [finding.check for finding in self.findings if finding.status == "fail"]

    @property
    def ok(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        title = f"{self.resource}: {'passed' if self.ok else 'FAILED'} ({self.polls} polls, spent {self.spent:g})"
        return "\n".join([title, *(f"  {status:<5} {check:<12} {detail}" for check, status, detail in self.findings)])
