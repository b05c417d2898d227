"""What a match came to."""

import math

from askworld.jobs.record.preview import amount
from askworld.jobs.summary import Summary


class MatchSummary(Summary):
    """What a match came to. It has all that a batch's `Summary` has.

    Attributes:
        reference: The resource that was matched.
        reference_bill: What it alone would have cost, going by the calls that were made. Identical rows count once.
        agreement: With 90% confidence, at least this share of the rows equal what it would have said.
        route: The sources that were asked before it, in order, by the end.
        left_out: The rows that it failed on, or that a recording lacks. They are `unknown`, and outside the agreement.
    """

    reference: str = ""
    reference_bill: float = 0.0
    agreement: float = 0.0
    route: list[str] = []  # noqa: RUF012
    left_out: int = 0

    def __str__(self) -> str:
        share = f", of which this is {self.spent / self.reference_bill:.0%}" if self.reference_bill else ""
        left_out = f" That leaves out {self.left_out:,} on which it gave no response." if self.left_out else ""
        return (
            f"{super().__str__()}\n{self.reference!r} alone would have cost {amount(self.reference_bill)}{share}."
            f" Asked in turn: {', '.join([*self.route, self.reference])}.\nWith 90% confidence, at least"
            f" {math.floor(self.agreement * 1000 + 1e-6) / 1000:.1%} of the rows equal what it would have said."
            + left_out
        )
