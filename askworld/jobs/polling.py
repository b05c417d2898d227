"""Running a job's queries against real resources, so that no result is lost to a kill, and no row to an outage."""

import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from itertools import compress

from msgspec.structs import replace

from askworld.certify.monitor import advice
from askworld.core.answer import QueryResult
from askworld.core.query import Budget, Limits, Query
from askworld.core.resource import Request
from askworld.jobs.journal import Journal
from askworld.jobs.outages import await_resource, stopped
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.lifetime import hear_out
from askworld.runtime.stream import LONGEST_HOLD, stream
from askworld.world.world import AT_ONCE, World

MOST_UNFINISHED = 32  # no more queries start until these have been seen to
MOST_ATTEMPTS = 6  # a row that fails this often, beside a resource that answers others, is at fault itself
MOST_WAITS = 60  # the same, for a row whose resource asks it to wait
MOST_AT_ONCE = 1000

Numbered = tuple[int, Query]


class LiveRunner:
    """A `BlockRunner` for numbered queries. It notes each result in the journal as it comes, since it was paid for."""

    def __init__(
        self, opened: BackgroundLoop[World], journal: Journal, budget: Budget, advance: Callable[[], object]
    ) -> None:
        self._opened, self._journal, self._budget, self._advance = opened, journal, budget, advance
        self._engine, self._monitor = opened.value.engine, opened.value.steering.monitor
        self.account = self._engine.account
        self._noted = journal.noted()  # by an earlier run
        self.given_up = defaultdict[int, list[QueryResult]](list)  # by row: the attempts after which it was asked again
        self._answerable: dict[str, Request] = {}  # by resource: a request that it has answered
        self._failed_last: set[str] = set()  # the resources whose latest poll failed
        self._fields = {poll.resource for poll in compress(self._engine.catalog.polls, self._engine.catalog.free)}
        clients = self._engine.clients.values()
        for client in clients:
            client.memory.store, client.unawaited.keeps_responses = journal.responses.of(client.resource), True
        # A row that turned elsewhere during a short wait would be asked again, having paid for both.
        self._engine.alternatives.shortest_wait = LONGEST_HOLD
        # Enough to fill one call to a batch endpoint while another is out.
        self._at_once = min(max(AT_ONCE, *(2 * client.resource.batch_size for client in clients)), MOST_AT_ONCE)

    def run(self, queries: Sequence[Numbered], limits: Mapping[str, Limits]) -> list[QueryResult]:
        async def run() -> list[QueryResult]:
            try:
                return await self._run(dict(queries), limits)
            finally:
                for client in self._engine.clients.values():
                    client.memory.review()  # the next run must find nothing from a changed resource
                self._journal.flush()

        return self._opened.wait(run)

    def settle(self) -> None:
        """Wait for the real prices that are yet to come."""
        self._opened.wait(lambda: hear_out(self._engine.clients.values()))

    def discard_responses(self) -> None:
        """Free their room on disk, once every row is written."""

        async def discard() -> None:
            for client in self._engine.clients.values():
                client.memory.store = None
            self._journal.responses.discard()

        self._opened.wait(discard)

    def discard(self, queries: Sequence[Numbered], results: Sequence[QueryResult]) -> None:
        self._journal.forget([number for number, _ in queries])
        for (number, _), result in zip(queries, results, strict=True):
            self.given_up[number].append(result)

    async def _run(self, queries: dict[int, Query], limits: Mapping[str, Limits]) -> list[QueryResult]:
        results = {number: replace(self._noted.pop(number), serial=0) for number in queries if number in self._noted}
        self._monitor.observe(list(results.values()))
        for number, result in results.items():
            self._took(queries[number], result)
        attempts, waits, clients = Counter[int](), Counter[int](), self._engine.clients
        while missing := {number: query for number, query in queries.items() if number not in results}:
            pauses = {name: client.backoff.total for name, client in clients.items()}
            unfinished = await self._ask(missing, limits, results)
            if self.account.fault:
                raise stopped("batch", self.account.fault)
            awaited = {number: self._awaited(result) for number, result in unfinished.items()}
            for number in [number for number in awaited if self._is_thrifty(unfinished[number], awaited[number])]:
                results[number] = unfinished.pop(number)
                self._took(queries[number], results[number], number)
                del awaited[number]
            for name in sorted({name for names in awaited.values() for name in names}, key=self._wait_for):
                await self._await_resource(name, [queries[number] for number in awaited if name in awaited[number]])
            asked_to_wait = {name for name, client in clients.items() if client.backoff.total > pauses[name]}
            for number, result in unfinished.items():
                if asked_to_wait.intersection(awaited[number]):
                    waits[number] += 1
                elif "failing" not in _hindrances(result):  # one that met an open breaker has not had its turn
                    attempts[number] += 1
                if result.degraded and attempts[number] < MOST_ATTEMPTS and waits[number] < MOST_WAITS:
                    self.given_up[number].append(result)
                    continue
                results[number] = result
                self._took(queries[number], result, number)
        return [results[number] for number in queries]

    async def _ask(
        self, queries: dict[int, Query], limits: Mapping[str, Limits], results: dict[int, QueryResult]
    ) -> dict[int, QueryResult]:
        """Add to `results`, and return the others: those that an outage left unfinished."""
        numbers, unfinished = list(queries), dict[int, QueryResult]()

        async def until_outage() -> AsyncIterator[Query]:
            for query in queries.values():
                if len(unfinished) >= MOST_UNFINISHED or self.account.fault:
                    return
                yield query

        def note(place: int, result: QueryResult) -> None:
            number = numbers[place]
            for poll in result.polls:
                if poll.status != "cancelled":
                    (self._failed_last.discard if poll.status == "ok" else self._failed_last.add)(poll.resource)
            if self.account.fault or self._awaited(result):
                unfinished[number] = result
            else:
                results[number] = result
                # One that only saved money beside an outage is asked again if the batch stops before it is released.
                self._took(
                    queries[number], result, number if not result.degraded or self._rests_on_a_source(result) else None
                )

        async with aclosing(stream(self._engine, until_outage(), limits.__getitem__, self._at_once, note)) as running:
            async for _ in running:
                pass
        return unfinished

    def _took(self, query: Query, result: QueryResult, note_as: int | None = None) -> None:
        if note_as is not None:
            self._journal.note(note_as, result)
        for poll in result.polls:
            if poll.status == "ok" and poll.resource not in self._answerable:
                self._answerable[poll.resource] = Request(poll.predicate, query.instance, query.fields)
        self._advance()

    def _awaited(self, result: QueryResult) -> list[str]:
        """The resources that the row has to wait for, since it ended as it did only because they were out."""
        if result.responded and not result.degraded:
            return []
        out = {name: why for name, why in (result.unavailable or {}).items() if why != "total spend"}
        names, limits = [*{*out, *(result.failed or ())}], result.limits
        paced = self._budget.mean_spend < math.inf
        if not self._rests_on_a_source(result):
            return [*{*names, *(poll.resource for poll in result.polls if poll.refused_request)}]
        if self._budget.precision and not paced and limits.settle_no < result.belief < limits.settle_yes:
            return [name for name in names if out.get(name) != "changed"]
        return [
            name
            for name in names
            if (out.get(name) == "busy" or self._is_quiet(name)) and self._wait_for(name) <= LONGEST_HOLD
        ]

    def _is_thrifty(self, result: QueryResult, awaited: Collection[str]) -> bool:
        """Whether a row without an answer chose, under a mean spend, not to buy from a dearer resource that works."""
        if self._budget.mean_spend == math.inf or self._rests_on_a_source(result):
            return False
        others = self._engine.clients.keys() - awaited - self._failed_last - self._fields
        return any(self._engine.clients[name].resource.price <= result.limits.max_spend for name in others)

    def _rests_on_a_source(self, result: QueryResult) -> bool:
        """Whether there is an answer, for which more than the row's own fields was heard."""
        heard = (poll.resource for poll in result.polls if poll.status == "ok")
        return result.responded and result.candidates != [] and not self._fields.issuperset(heard)

    def _wait_for(self, name: str) -> float:
        return self._engine.clients[name].limiter.wait(self._engine.now())

    def _is_quiet(self, name: str) -> bool:
        return self._engine.clients[name].limiter.quiet_until > self._engine.now()

    async def _await_resource(self, name: str, queries: Collection[Query]) -> None:
        """Return once the resource answers, and stop the batch if it will not soon."""
        if name in self._monitor.changed:
            raise stopped(
                "batch",
                f"resource {name!r} has changed since it was recorded, and no other could answer; {advice([name])}",
            )
        await await_resource(self._engine.clients[name], self._tests(name, queries), self._budget.deadline, "batch")

    def _tests(self, name: str, queries: Collection[Query]) -> list[Request]:
        """Requests to try a resource with. One that it has answered tells an outage from rows that it cannot answer."""
        if name in self._answerable:
            return [self._answerable[name]]
        served = [poll.predicate for poll in self._engine.catalog.polls if poll.resource == name]
        return [Request(about if about in served else served[0], *rest) for about, *rest in queries]  # type: ignore[arg-type]


def _hindrances(result: QueryResult) -> Collection[str]:
    return (result.unavailable or {}).values()
