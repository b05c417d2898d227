"""What a match is about to spend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.match.part import Poller
from askworld.jobs.match.run import MatchSettings
from askworld.jobs.match.saving import sample_size
from askworld.jobs.record.preview import amount
from askworld.matching.matcher import first_labels
from askworld.matching.trials import MOST_SPENT

ROWS_PRICED = 2000


@dataclass(frozen=True)
class MatchPreview:
    """What is known before anything is spent. `str` gives a table.

    Attributes:
        rows: Those that can be asked.
        prices: By resource: the most that it would cost to poll it for every row, as quoted or declared.
        notes: What else to know first.
    """

    rows: int
    reference: str
    prices: Mapping[str, float]
    notes: list[str]

    def __str__(self) -> str:
        names = {name: f"{name} (reference)" if name == self.reference else name for name in self.prices}
        width = max(len("resource"), *map(len, names.values()))
        table = [f"{names[name]:{width}} {amount(price):>22}" for name, price in self.prices.items()]
        return "\n".join([f"{'resource':{width}} {f'for all {self.rows:,} rows':>22}", *table, "", *self.notes])


def preview(job: MatchSettings, table: QueryTable, poller: Poller, sources: Sequence[str]) -> MatchPreview:
    rows, askable = table.askable, (row for row in table if not row.fault)
    sample = list(map(table.query, islice(askable, 0, None, 1 + rows // ROWS_PRICED)))
    prices = {
        name: sum(poller.stated_price(name, query) or 0.0 for query in sample) * rows / len(sample)
        for name in (*sources, job.reference)
    }
    whole, first = prices[job.reference], first_labels(rows)
    notes = [
        f"It first asks the reference about {first:,} rows, for {amount(whole * first / rows)}, and tries the others"
        f" for up to {amount(MOST_SPENT * whole)}. If none helps, the rest costs what the reference does."
    ]
    if job.sample:
        completed = sample_size(rows)
        notes.append(
            f"For the model, it asks the reference about {completed:,} random rows, some of which it needs anyway."
        )
    return MatchPreview(rows, job.reference, prices, notes)
