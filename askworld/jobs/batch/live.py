"""A batch answered by real resources. Every answer is noted as it comes, since it was paid for."""

from collections.abc import Callable, Sequence

from askworld.core.answer import Answer
from askworld.core.episode import Limits
from askworld.core.errors import AskWorldError
from askworld.jobs.batch.formats import Format
from askworld.jobs.batch.queries import Queries, Row
from askworld.jobs.journal import Journal
from askworld.world import BlockingWorld
from askworld.world.steering import Steering


class Live:
    """A `Driver` over an open world. With `early`, a row is written as soon as those before it are answered."""

    def __init__(
        self,
        world: BlockingWorld,
        queries: Queries,
        journal: Journal,
        format: Format,
        early: bool,
        advance: Callable[[int], object],
    ) -> None:
        self.steering = Steering(world.model, world.terms, journal.checkpoint.steering)
        self.summary = journal.checkpoint.summary
        self._world, self._queries, self._journal, self._format = world, queries, journal, format
        self._early, self._advance = early, advance
        self._written = 0  # of the current block

    @property
    def spent(self) -> float:
        return self._world.spent - self._journal.checkpoint.ledger_start

    def ask(self, rows: Sequence[Row], limits: Limits) -> list[Answer]:
        known = self._journal.noted() | {place: row.refusal() for place, row in enumerate(rows) if row.fault}
        missing = [place for place in range(len(rows)) if place not in known]
        self._advance(len(known))
        self._written = 0

        def note(number: int, answer: Answer) -> None:
            if not answer.polls and len(self._world.failing) == len(self._world.model.catalog.resources):
                raise AskWorldError("every resource is failing, so the batch has stopped; run it again to go on")
            known[missing[number]] = answer
            self._journal.note(missing[number], answer)
            self._advance(1)
            first = self._written
            while self._early and self._written in known:
                self._written += 1
            if ready := [known[place] for place in range(first, self._written)]:
                self._journal.write(self._format.encode(rows[first : self._written], ready))

        self._world.run([self._queries.query(rows[place]) for place in missing], limits, on_answer=note)
        return [known[place] for place, row in enumerate(rows) if not row.fault]

    def keep(self, rows: Sequence[Row], answers: Sequence[Answer]) -> None:
        self._journal.write(self._format.encode(rows[self._written :], answers[self._written :]))
        self._journal.commit(self.steering.state())
