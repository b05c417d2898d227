"""Making a plan's polls, as fast as can be done without distorting their latencies."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter

from askworld.core.answer import PollTrace
from askworld.core.query import NO_FIELDS
from askworld.core.resource import Request
from askworld.jobs.record.concurrency import AdaptiveConcurrency, most_at_once
from askworld.jobs.record.folder import PollLog
from askworld.jobs.record.plan import RecordPlan
from askworld.progress import progress
from askworld.runtime.account import SpendAccount
from askworld.runtime.client import ResourceClient

# When a resource is given up. Only polls that were never tried before count.
FAILURES_TO_GIVE_UP = 50  # in a row, not counting refused requests
FAILED_BATCHES = 5  # the same for a batch endpoint, whose polls fail together
FIRST_FAILURES, FIRST_REFUSALS = 10, 20  # before any answer
UNDECLARED_MISSES, UNDECLARED_SHARE = 10, 0.1  # both must be reached


@dataclass
class PollCounts:
    """What came of one resource's polls in this run."""

    answered: int = 0
    opinions: int = 0  # the answers that held a score
    failures: Counter[str] = field(default_factory=Counter)  # by cause
    failed_in_a_row: int = 0
    refused: int = 0  # requests, for their own content
    maybe_misses: int = 0  # failures on replies that may be the resource's misses
    given_up: bool = False
    batch_size: int = 1

    def add(self, trace: PollTrace, *, failed_before: bool) -> None:
        if trace.status == "ok":
            self.answered += 1
            self.opinions += bool(trace.scores)
            self.failed_in_a_row = 0
        else:
            self.failures[trace.error or trace.status] += 1
            if not failed_before:
                self.refused += trace.refused_request
                self.failed_in_a_row += not trace.refused_request
                self.maybe_misses += trace.maybe_miss and not trace.refused_request
        self.given_up = self._is_hopeless()

    def _is_hopeless(self) -> bool:
        if not self.answered:
            return self.failed_in_a_row >= FIRST_FAILURES or self.refused >= FIRST_REFUSALS
        # Going on would pay for every miss, and record only the hits.
        loses_misses = self.maybe_misses >= max(UNDECLARED_MISSES, UNDECLARED_SHARE * self.answered)
        return loses_misses or self.failed_in_a_row >= max(FAILURES_TO_GIVE_UP, FAILED_BATCHES * self.batch_size)


@dataclass
class PlanRunner:
    """One run. Each resource is launched on its own, so that a slow one holds up no other."""

    plan: RecordPlan
    fields: Mapping[str, Mapping[str, str]]
    log: PollLog
    concurrency: int
    timeout: float

    async def run(self, clients: Mapping[str, ResourceClient], account: SpendAccount) -> dict[str, PollCounts]:
        self._tallies = {name: PollCounts(batch_size=client.resource.batch_size) for name, client in clients.items()}
        self._limits = {
            name: AdaptiveConcurrency(most_at_once(client.resource, self.concurrency), client.resource.batch_size)
            for name, client in clients.items()
        }
        with progress(None, "Recording", total=int(self.plan.due.sum()), unit=" polls") as self._bar:
            # A further round spends what refunds have left of the cap.
            while await self._round(clients, account):
                pass
        return self._tallies

    async def _round(self, clients: Mapping[str, ResourceClient], account: SpendAccount) -> bool:
        """Poll the instances that can be paid for, and say whether any poll was made."""
        rows, due = self.plan.affordable(account.left), self.plan.due.sum()
        try:
            async with asyncio.TaskGroup() as group:
                for name, client in clients.items():
                    group.create_task(self._launch(client, self.plan.cells(name, rows), group))
        except* OSError as errors:  # such as a full disk
            raise errors.exceptions[0] from None
        return bool(self.plan.due.sum() < due)

    async def _launch(self, client: ResourceClient, cells: Iterator[tuple[int, int]], group: asyncio.TaskGroup) -> None:
        tally, limit = self._tallies[client.resource.name], self._limits[client.resource.name]
        flying, landed = 0, asyncio.Event()

        async def fly(row: int, column: int, at_launch: int) -> None:
            nonlocal flying
            if (trace := await self._poll(client, row, column)) is not None:
                tally.add(trace, failed_before=bool(self.plan.failed_before[row, column]))
                tally.given_up |= client.backoff.exhausted
                if tally.answered or trace.status != "error":  # few calls are risked until one has worked
                    limit.observe(trace.seconds, at_launch)
            flying -= 1
            landed.set()

        for row, column in _varied_first(cells):
            while flying >= limit.calls * client.resource.batch_size:
                landed.clear()
                await landed.wait()
            if tally.given_up:
                return
            flying += 1
            group.create_task(fly(row, column, limit.calls))

    async def _poll(self, client: ResourceClient, row: int, column: int) -> PollTrace | None:
        instance, poll = self.plan.instances[row], self.plan.polls[column]
        request = Request(poll.predicate, instance, self.fields.get(instance, NO_FIELDS))
        if (trace := await client.poll_once(request, self.timeout, longest_wait=math.inf)) is not None:
            # Blank stands for the declared price, so that a flat price can be corrected later in one place.
            flat = trace.price == client.resource.cost_of(poll.predicate).price or trace.status == "timeout"
            self.log.add(instance, poll, trace, None if flat else trace.price, client.quote(request))
            self.plan.due[row, column] = False
            self._bar.update()
        return trace


def _varied_first(cells: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The same cells, led by some that differ in instance and predicate, so that one bad one condemns no resource."""
    rows = (list(row) for _, row in groupby(cells, itemgetter(0)))
    first = list(islice(rows, FIRST_REFUSALS))
    leading = [row.pop(number % len(row)) for number, row in enumerate(first)]
    return chain(leading, *first, chain.from_iterable(rows))
