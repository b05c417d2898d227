"""One run of a match, live or replayed: from the table's rows to their answers."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from askworld.certify.audit import Audit
from askworld.core.errors import AskWorldError
from askworld.core.question import Question
from askworld.data.tables import TableSource
from askworld.jobs.batch.output import AnswerWriter, format_of
from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.match.answers import AnswerMaker
from askworld.jobs.match.bill import ReferenceBill
from askworld.jobs.match.part import GO_ON, PolledPart, Poller, Prices
from askworld.jobs.match.reading import ResponseReader
from askworld.jobs.match.saving import record_sample
from askworld.jobs.match.shuffling import ShuffledTable
from askworld.jobs.match.summary import MatchSummary
from askworld.jobs.record.preview import amount
from askworld.matching.matcher import Matcher
from askworld.progress import progress
from askworld.runtime.pauses import short_collections

WRITTEN_AT_ONCE = 4096
FORECAST_ERROR = 4  # over the root of the labels: by this share, at most, a forecast is too high


class MatchSettings(NamedTuple):
    queries: TableSource
    output: Path
    reference: str
    agreement: float
    cap: float
    seed: int
    without: Collection[str]
    overwrite: bool
    scratch: Path
    sample: Path | None  # where to leave a recording to train a model on


class MatchRun:
    """The same responses give the same decisions, so a run that starts again asks for the polls that it has."""

    def __init__(
        self,
        job: MatchSettings,
        table: QueryTable,
        questions: Mapping[str, Question],
        poller: Poller,
        sources: list[str],
    ) -> None:
        self._job, self._table, self._poller, self._resources = job, table, poller, [*sources, job.reference]
        self.format, self._rng = format_of(job.output)(table.others), np.random.default_rng(job.seed)
        self._shuffled = ShuffledTable(table, job.scratch, self._rng)
        self._reader, self._prices = ResponseReader(job.reference, questions), Prices(len(self._resources))
        self._predicates = sorted(table.predicates)

    def answer(self) -> MatchSummary:
        """Make all the polls."""
        job, table, shuffled, poller = self._job, self._table, self._shuffled, self._poller
        audit, maker = Audit(table.askable, job.agreement, shuffled.parts), AnswerMaker(self._reader)
        takes_value = np.array([name in self._reader.questions for name in self._predicates])
        matcher = Matcher(table.askable, takes_value, audit, self._foresee)
        summary, bill = MatchSummary(reference=job.reference), ReferenceBill(poller)
        with threadpool_limits(1), short_collections(), progress(None, "matching", unit=" spent") as self._bar:
            self._bar.unit_scale, poller.on_paid, done = True, self._bar.update, 0
            for number in range(shuffled.parts):
                numbers, rows = zip(*shuffled.rows(number), strict=True)
                opened, draws = poller.open(done, list(map(table.query, rows))), self._rng.random(len(rows))
                part = PolledPart(opened, self._resources, self._predicates, poller, self._reader, self._prices)
                matcher.answer(part, draws)
                if job.sample and not done:
                    record_sample(part, draws, matcher, poller, table.askable, job.sample)
                poller.recall(job.reference, [row for row in opened if row.response(job.reference) is None])
                shuffled.keep(number, zip(numbers, maker.answers(part), strict=True))
                bill.add(part)
                asked = compress(opened, part.evidence.labelled.tolist())
                summary.left_out += sum(row.response(job.reference) is None for row in asked)
                done += len(rows)
        summary.agreement, summary.route = audit.agreement, [self._resources[each] for each in matcher.route]
        summary.reference_bill = bill.total
        return summary

    def write(self, write: Callable[[bytes], object], summary: MatchSummary) -> None:
        """Write the answers in the table's order, and count them."""
        writer, answers = AnswerWriter(iter(self._table), self.format, write, summary), self._shuffled.answers()
        while block := list(islice(answers, WRITTEN_AT_ONCE)):
            writer.add(block)
        writer.finish()

    def _foresee(self, to_come: float, labels: int) -> None:
        """Stop as soon as the cap is clearly too low."""
        job, spent = self._job, float(self._prices.paid.sum())
        self._bar.total, self._bar.n = spent + to_come, spent
        if spent + to_come * max(0, 1 - FORECAST_ERROR / math.sqrt(labels)) > job.cap:
            raise AskWorldError(
                f"the match has stopped early: an agreement of {job.agreement:g} will cost about"
                f" {amount(spent + to_come)}, and the total spend is {amount(job.cap)}; {GO_ON}"
            )
