"""What a run is about to spend, and what came of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from askworld.jobs.record.concurrency import CALLS_ALONE, most_at_once
from askworld.jobs.record.plan import RecordPlan
from askworld.jobs.record.polling import PollCounts


class CostEstimate(NamedTuple):
    """Without retries."""

    calls: int
    price: float
    seconds: float


@dataclass(frozen=True)
class Preview:
    """The polls that are missing. `str` gives a table."""

    resources: Mapping[str, CostEstimate]
    notes: list[str]

    @property
    def total(self) -> CostEstimate:
        calls, prices, seconds = zip(*self.resources.values(), strict=True)
        return CostEstimate(sum(calls), sum(prices), max(seconds))  # resources are polled side by side

    def __str__(self) -> str:
        rows = [*self.resources.items(), ("total", self.total)]
        width = max(len("resource"), *map(len, self.resources))
        table = [f"{'resource':{width}} {'calls':>11} {'price':>13} {'time':>11}"] + [
            f"{name:{width}} {calls:>11,} {amount(price):>13} {_duration(seconds):>11}"
            for name, (calls, price, seconds) in rows
        ]
        return "\n".join([*table, "", *self.notes] if self.total.calls else self.notes)


@dataclass(frozen=True)
class RecordSummary:
    """What one run of `record` did: the polls `answered`, `failed` and still `missing`, and what it `spent`."""

    preview: Preview
    missing: int
    spent: float = 0.0
    resources: Mapping[str, PollCounts] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on the labels that were taken from a resource

    @property
    def answered(self) -> int:
        return sum(tally.answered for tally in self.resources.values())

    @property
    def failed(self) -> int:
        return sum(tally.failures.total() for tally in self.resources.values())

    def __str__(self) -> str:
        left = f"; {self.missing:,} are still missing" if self.missing else ""
        failed = f", of which {self.failed:,} failed," if self.failed else ""
        made = f"Made {self.answered + self.failed:,} polls{failed} for a price of {amount(self.spent)}{left}."
        return "\n".join([made, *self.notes])


def estimates(plan: RecordPlan, concurrency: int) -> dict[str, CostEstimate]:
    counts, found = plan.due.sum(axis=0), {}
    for name, resource in plan.resources.items():
        columns = plan.columns_of(name)
        calls = int(counts[columns].sum())
        sent = math.ceil(calls / resource.batch_size)
        rounds = min(sent, CALLS_ALONE) + math.ceil(max(0, sent - CALLS_ALONE) / most_at_once(resource, concurrency))
        working = rounds * (counts[columns] @ plan.seconds[columns]) / max(1, calls)
        waits = max(0, math.ceil(sent / resource.rate_limit) - 1) if resource.rate_limit else 0
        seconds = max(working, waits and waits * resource.rate_period)
        found[name] = CostEstimate(calls, float(counts[columns] @ plan.price[columns]), float(seconds))
    if plan.leader is not None:  # the others wait for it
        wait = found[plan.leader].seconds
        found |= {name: own._replace(seconds=own.seconds + wait) for name, own in found.items() if name != plan.leader}
    return found


def amount(price: float) -> str:
    return f"{price:,.0f}" if price >= 1e5 else f"{price:,.6g}"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e13))))
