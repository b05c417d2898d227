"""A batch answered by real resources, which goes on from its journal's checkpoint."""

import logging
from collections.abc import Iterable
from contextlib import closing
from itertools import islice, tee

from askworld.core.answer import Answer, QueryResult
from askworld.core.errors import QueryError
from askworld.core.query import Budget
from askworld.jobs.batch.output import AnswerWriter, Format
from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.journal import Journal
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.polling import LiveRunner
from askworld.progress import progress
from askworld.runtime.background import BackgroundLoop
from askworld.world import World
from askworld.world.steering import Steering

log = logging.getLogger("askworld")


def answer_live(
    opened: BackgroundLoop[World], table: QueryTable, journal: Journal, format: Format, budget: Budget
) -> None:
    """Answer the rows that the checkpoint lacks, and set a new one each time that some are written."""
    world, checkpoint = opened.value, journal.checkpoint
    steering, summary = world.steering, checkpoint.summary
    if checkpoint.steering:
        steering.restore(checkpoint.steering)
    _check_certifiable(steering, budget, table)
    to_ask, to_write = tee(islice(table, summary.rows, None))
    writer, done = AnswerWriter(to_write, format, journal.write, summary), summary.rows - summary.bad
    queries = enumerate((table.query(row) for row in to_ask if not row.fault), done)
    with closing(journal.begin(format.header)), progress(None, "asking", total=table.askable - done, unit="row") as bar:
        runner = LiveRunner(opened, journal, budget, bar.update)
        for client in world.engine.clients.values():
            client.runner.unsettled.on_change = journal.excess.add
        try:
            for answers in answer_in_blocks(queries, table.askable, runner, steering, budget, done):
                for number, answer in enumerate(answers, done):
                    _add_earlier_attempts(answer, runner.given_up.pop(number, ()))
                writer.add(answers)
                if (done := summary.rows - summary.bad) == table.askable:
                    writer.finish()
                    runner.settle()
                summary.spent = round(world.spent - checkpoint.ledger_start - journal.excess.earlier, 9)
                summary.note_changes(steering.monitor)
                journal.commit(steering.state(), done)
            runner.discard_responses()
        finally:
            if steering.monitor.changes:  # the next run may find the resource mended, and must not trust these
                journal.forget(
                    [number for number, result in journal.noted().items() if steering.monitor.tainted(result)]
                )


def _add_earlier_attempts(answer: Answer, attempts: Iterable[QueryResult]) -> None:
    """Put what a row paid before it was asked again in front of its polls. No verdict rests on those responses."""
    if paid := [poll for attempt in attempts for poll in attempt.polls if poll.price]:
        unused = [poll.unused() for poll in paid]
        answer.polls, answer.spent = unused + answer.polls, round(answer.spent + sum(poll.price for poll in paid), 9)


def _check_certifiable(steering: Steering, budget: Budget, table: QueryTable) -> None:
    """Before anything is spent, say which classes cannot be certified, and stop if none can."""
    reasons = [steering.uncertified(budget, predicate) for predicate in sorted(table.predicates)]
    if all(map(all, reasons)):
        raise QueryError(f"every verdict would be unknown, so nothing was polled: {reasons[0][0]}")
    for reason in islice(dict.fromkeys(why for each in reasons for why in each if why), 2):
        log.warning("such rows will be unknown: %s", reason)
