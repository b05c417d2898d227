"""A batch answered by real resources. Every result is noted as it comes, since it was paid for."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice, tee

from askworld.core.answer import QueryResult
from askworld.core.episode import Limits
from askworld.core.errors import AskWorldError, QueryError
from askworld.core.query import Budget, Query
from askworld.jobs.batch.output import AnswerWriter, Format
from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.journal import Journal
from askworld.jobs.loop import answer_in_blocks
from askworld.progress import progress
from askworld.runtime.background import BackgroundLoop
from askworld.world import World


class LiveBatch:
    """Goes on from the journal's checkpoint, and sets a new one after each block."""

    def __init__(
        self, opened: BackgroundLoop[World], table: QueryTable, journal: Journal, format: Format, budget: Budget
    ) -> None:
        self._opened, self._world, self._table, self._journal = opened, opened.value, table, journal
        self._header, self._budget, self._summary = format.header, budget, journal.checkpoint.summary
        self._rows, rows = tee(islice(table, self._summary.rows, None))
        self._writer = AnswerWriter(rows, format, journal.write, self._summary)
        self._written = 0  # of the current block

    def run(self) -> None:
        world, table, summary, checkpoint = self._world, self._table, self._summary, self._journal.checkpoint
        if checkpoint.steering:
            world.steering.restore(checkpoint.steering)
        if why := world.steering.why_no_verdict(self._budget):
            raise QueryError(f"every verdict would be unknown, so nothing was polled: {why}")
        queries, done = (table.query(row) for row in self._rows if not row.fault), summary.rows - summary.bad
        with (
            closing(self._journal.begin(self._header)),
            progress(None, "asking", total=table.askable - done, unit="row") as self._bar,
        ):
            for answers in answer_in_blocks(
                queries, table.askable, self._run_block, world.steering, self._budget, world.engine.account, done
            ):
                self._writer.add(answers[self._written :])
                if summary.rows - summary.bad == table.askable:
                    self._writer.finish()
                summary.spent = round(world.spent - checkpoint.ledger_start, 9)
                self._journal.commit(world.steering.state())

    def _run_block(self, queries: Sequence[Query], limits: Limits) -> list[QueryResult]:
        world, known = self._world, self._journal.noted()
        missing = [place for place in range(len(queries)) if place not in known]
        self._bar.update(len(known))
        self._written = 0

        def note(number: int, result: QueryResult) -> None:
            if not result.polls and len(world.failing) == len(world.model.catalog.resources):
                raise AskWorldError("every resource is failing, so the batch has stopped; run it again to go on")
            known[missing[number]] = result
            self._journal.note(missing[number], result)
            self._bar.update()
            # Under a precision or a base rate, a block's verdicts depend on all of its rows.
            while self._written in known and not (self._budget.precision or self._budget.base_rate):
                self._writer.add(world.steering.verdicts.answers([known[self._written]], self._budget, limits))
                self._written += 1

        self._opened.wait(lambda: world.run([queries[place] for place in missing], limits, note))
        return [known[place] for place in range(len(queries))]
