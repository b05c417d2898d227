"""Making a match's polls of real resources, so that none is lost to a kill, and no row to an outage."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from askworld.core.answer import PollTrace, QueryResult
from askworld.core.errors import AskWorldError
from askworld.core.query import Budget, Query
from askworld.core.resource import Request, Terms
from askworld.jobs.journal import Journal
from askworld.jobs.match.part import RowPolls, out_of_money
from askworld.jobs.outages import LONGEST_WAIT, await_resource, stopped
from askworld.jobs.record.polling import PollCounts
from askworld.runtime.account import SpendAccount
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.client import ResourceClient

MOST_ATTEMPTS = 3  # a row that fails this often, beside a resource that answers others, is at fault itself


class LivePoller:
    """A `Poller`. It notes each row in the journal whenever a poll for it ends."""

    def __init__(
        self,
        opened: BackgroundLoop[dict[str, ResourceClient]],
        account: SpendAccount,
        journal: Journal,
        reference: str,
        limits: Budget,
    ) -> None:
        """Of the `limits`, the deadline is each call's, and the concurrency each resource's."""
        self._opened, self._clients, self.account, self._journal = opened, opened.value, account, journal
        self._reference, self._limits = reference, limits
        self.on_paid: Callable[[float], object] = float
        self.terms: Mapping[str, Terms] = {name: client.resource.terms() for name, client in self._clients.items()}
        self._answerable: dict[str, Request] = {}  # by resource: a request that it has answered
        self._counts = {name: self._new_counts(name) for name in self._clients}

    def edited(self) -> list[str]:
        """The resources whose scoring settings have changed since an earlier run polled them."""
        earlier = self._journal.checkpoint.steering or {}
        return [name for name, now in self.terms.items() if earlier.get(name, now.fingerprint) != now.fingerprint]

    def begin(self) -> None:
        """Set aside what edited resources said. Call it once the journal has begun."""
        journal, edited = self._journal, self.edited()

        def revised(result: QueryResult) -> QueryResult:
            polls = [poll.unused() if poll.resource in edited else poll for poll in result.polls]
            return replace(result, polls=polls, failed=[name for name in result.failed or () if name not in edited])

        if edited:
            journal.revise(revised)
        fingerprints = {name: terms.fingerprint for name, terms in self.terms.items()}
        journal.commit((journal.checkpoint.steering or {}) | fingerprints, 0)
        for client in self._clients.values():
            client.memory.store, client.unawaited.keeps_responses = journal.responses.of(client.resource), True
            client.runner.unsettled.on_change = journal.excess.add

    def open(self, first: int, queries: Sequence[Query]) -> list[RowPolls]:
        rows = [RowPolls(place, query, [], []) for place, query in enumerate(queries, first)]
        for place, result in self._journal.noted(first, first + len(rows)).items():
            row = rows[place - first]
            row.polls.extend(result.polls)
            row.failed.extend(result.failed or ())
            for poll in result.polls:
                if poll.status == "ok" and poll.resource in self._clients:
                    self._answerable[poll.resource] = self._request(poll.resource, row.query)
        return rows

    def stated_price(self, resource: str, query: Query) -> float | None:
        client = self._clients[resource]
        if client.resource.scope == "predicate" and not client.resource.serves(query.predicate):
            return None
        return client.stated_price(self._request(resource, query))

    def call_key(self, resource: str, row: RowPolls) -> int:
        return hash(self._clients[resource].key_of(self._request(resource, row.query)))

    def poll(self, due: Mapping[str, Sequence[RowPolls]]) -> None:
        async def poll() -> None:
            try:
                async with asyncio.TaskGroup() as group:
                    for name, rows in due.items():
                        group.create_task(self._poll_all(name, rows))
            except* AskWorldError as errors:
                raise errors.exceptions[0] from None
            finally:
                self._journal.flush()

        self._opened.wait(poll)

    def recall(self, resource: str, rows: Sequence[RowPolls]) -> None:
        async def recall() -> None:
            client = self._clients[resource]
            for row in rows:
                request = self._request(resource, row.query)
                if known := client.memory.recall(client.key_of(request), request.predicate):
                    row.polls.append(PollTrace(resource, request.predicate, "ok", 0.0, 0.0, 0.0, known.scores))

        self._opened.wait(recall)

    async def _poll_all(self, name: str, rows: Sequence[RowPolls]) -> None:
        """A source's stray failure only sends its row on. One of the reference's, or any in an outage, is retried."""
        client, due, attempts = self._clients[name], deque(rows), Counter[int]()
        at_once = int(self._limits.concurrency) * client.resource.batch_size
        while due:
            before, failed = len(due), list[RowPolls]()
            # Few calls are risked until one has worked.
            workers = at_once if name in self._answerable else client.resource.batch_size
            await asyncio.gather(
                *(self._work(name, due, failed, alone=workers < at_once) for _ in range(min(workers, len(due))))
            )
            if self.account.fault:
                raise stopped("match", self.account.fault)
            if len(due) == before and not self._counts[name].given_up:
                raise out_of_money(self.account)
            if is_down := self._counts[name].given_up or (bool(failed) and name == self._reference):
                await self._await_resource(name, failed or [*due] or rows)
            for row in failed:
                attempts[row.place] += 1
                if is_down and attempts[row.place] < MOST_ATTEMPTS:
                    due.append(row)
                else:
                    if name != self._reference:  # a later run tries the reference again
                        row.failed.append(name)
                    self._note(row)

    async def _work(self, name: str, due: deque[RowPolls], failed: list[RowPolls], *, alone: bool) -> None:
        client, counts = self._clients[name], self._counts[name]
        while due and not counts.given_up and not (alone and name in self._answerable):
            row = due.popleft()
            request, attempts = self._request(name, row.query), list[PollTrace]()
            try:
                await client.poll_once(request, self._limits.deadline, longest_wait=LONGEST_WAIT, attempts=attempts)
            finally:
                row.polls.extend(attempts)
                if attempts and attempts[-1].refused_request:
                    row.failed.append(name)
                self._note(row)
            if not attempts:  # there was no money for it, or the resource takes no calls for long
                due.appendleft(row)
                counts.given_up = client.limiter.wait(client.now()) > LONGEST_WAIT
                return
            counts.add(attempts[-1], failed_before=False)
            if attempts[-1].status == "ok":
                self._answerable[name] = request
            elif not attempts[-1].refused_request:
                failed.append(row)
            self.on_paid(sum(poll.price for poll in attempts))

    async def _await_resource(self, name: str, rows: Sequence[RowPolls]) -> None:
        """The calls that test it are shown as cancelled polls of the first row."""
        known = self._answerable.get(name)
        tests, attempts = [known] if known else [self._request(name, row.query) for row in rows], list[PollTrace]()
        try:
            await await_resource(
                self._clients[name], tests, self._limits.deadline, "match", attempts, is_needed=name == self._reference
            )
        finally:
            rows[0].polls.extend(poll.unused() for poll in attempts)
            self._note(rows[0])
        self._counts[name] = self._new_counts(name)

    def _new_counts(self, name: str) -> PollCounts:
        return PollCounts(batch_size=self._clients[name].resource.batch_size)

    def _request(self, name: str, query: Query) -> Request:
        about = query.predicate if self._clients[name].resource.scope == "predicate" else None
        return Request(about, query.instance, query.fields)

    def _note(self, row: RowPolls) -> None:
        self._journal.note(row.place, QueryResult("", "", 0.5, False, "settled", 0, 0, row.polls, failed=row.failed))
