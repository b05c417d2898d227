"""Making a plan's polls, as fast as can be done without distorting their latencies."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from askworld.core.answer import PollTrace
from askworld.core.query import NO_FIELDS
from askworld.core.resource import Request
from askworld.jobs.record.concurrency import AdaptiveConcurrency, most_at_once
from askworld.jobs.record.folder import PollLog
from askworld.jobs.record.plan import RecordPlan
from askworld.progress import progress
from askworld.runtime.account import SpendAccount
from askworld.runtime.client import ResourceClient

FAILURES_TO_GIVE_UP = 50  # in a row, of polls that were never tried before


@dataclass
class PollCounts:
    """What came of one resource's polls in this run."""

    answered: int = 0
    opinions: int = 0  # the answers that held a score
    failures: Counter[str] = field(default_factory=Counter)  # by cause
    failed_in_a_row: int = 0

    @property
    def given_up(self) -> bool:
        return self.failed_in_a_row >= FAILURES_TO_GIVE_UP

    def add(self, trace: PollTrace, *, failed_before: bool) -> None:
        if trace.status == "ok":
            self.answered += 1
            self.opinions += bool(trace.scores)
            self.failed_in_a_row = 0
        else:
            self.failures[trace.error or trace.status] += 1
            self.failed_in_a_row += not failed_before


@dataclass
class PlanRunner:
    """One run. Each resource is launched on its own, so that a slow one holds up no other."""

    plan: RecordPlan
    fields: Mapping[str, Mapping[str, str]]
    log: PollLog
    concurrency: int
    timeout: float

    async def run(self, clients: Mapping[str, ResourceClient], account: SpendAccount) -> dict[str, PollCounts]:
        self._tallies = {name: PollCounts() for name in clients}
        self._limits = {
            name: AdaptiveConcurrency(most_at_once(client.resource, self.concurrency))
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
                limit.observe(trace.seconds, at_launch)
            flying -= 1
            landed.set()

        for row, column in cells:
            while flying >= limit.calls:
                landed.clear()
                await landed.wait()
            if tally.given_up:
                return
            flying += 1
            group.create_task(fly(row, column, limit.calls))

    async def _poll(self, client: ResourceClient, row: int, column: int) -> PollTrace | None:
        instance, poll = self.plan.instances[row], self.plan.polls[column]
        request = Request(poll.predicate, instance, self.fields.get(instance, NO_FIELDS))
        if (trace := await client.poll_once(request, self.timeout)) is not None:
            self.log.add(instance, poll, trace.status, trace.seconds, trace.scores)
            self.plan.due[row, column] = False
            self._bar.update()
        return trace
