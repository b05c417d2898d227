"""From a matched part to its answers."""

import math
from collections.abc import Iterator, Sequence

from askworld.certify.verdicts import VerdictRule
from askworld.core.answer import Answer, Candidate, QueryResult, Reason
from askworld.core.question import NO_VALUE, YES
from askworld.jobs.match.part import PolledPart, RowPolls
from askworld.jobs.match.reading import ResponseReader
from askworld.matching.evidence import NO, REFERENCE

LIKELIEST = VerdictRule(1.0, None)
REASONS: tuple[Reason, Reason] = "no response", "settled"
LEAST_SHOWN = 0.001  # the probability of a further candidate


class AnswerMaker:
    """It keeps the text of the last part's values and answers, since the next may be given one that nobody proposed."""

    def __init__(self, reader: ResponseReader) -> None:
        self._reader = reader
        self._texts: dict[tuple[str, int], str] = {}

    def answers(self, part: PolledPart) -> Iterator[Answer]:
        given = set(part.evidence.answer[:, 0].tolist())
        texts = self._texts | (proposed := self._texts_of(part))
        self._texts = {key: text for key, text in texts.items() if key in proposed or key[1] in given}
        for row, codes, chances in zip(
            part.rows, part.evidence.answer.tolist(), part.evidence.chance.tolist(), strict=True
        ):
            predicate = row.query.predicate
            if (response := row.response(part.resources[REFERENCE])) is not None:
                codes, chances = [self._reader.answer(predicate, response.scores)], [1.0]
            if (question := self._reader.questions.get(predicate)) is None:
                yield _answer(row, codes[0], _belief_in_yes(codes, chances), None)
                continue
            own = self._spellings(row, part.resources)
            candidates = [
                Candidate(question.choices.get(code) or own.get(code) or texts[predicate, code], chance)
                for code, chance in zip(codes, chances, strict=True)
                if code != NO_VALUE and chance >= LEAST_SHOWN
            ]
            yield _answer(row, codes[0], candidates[0].probability if codes[0] != NO_VALUE else 0.0, candidates)

    def _texts_of(self, part: PolledPart) -> dict[tuple[str, int], str]:
        return {
            (row.query.predicate, code): text
            for row in part.rows
            if row.query.predicate in self._reader.questions
            for code, text in self._spellings(row, part.resources).items()
        }

    def _spellings(self, row: RowPolls, resources: Sequence[str]) -> dict[int, str]:
        """The values proposed for a row, each as the reference wrote it, or else the source that was paid most."""
        polls = sorted(row.polls, key=lambda poll: (poll.resource == resources[REFERENCE], poll.price))
        values = (
            (about, each.value)
            for poll in polls
            for about, said in poll.scores.items()
            if isinstance(said, list)
            for each in said
        )
        return {self._reader.code(about, text): text for about, text in values}


def _belief_in_yes(codes: list[int], chances: list[float]) -> float:
    """On the side of the first code, which is the answer that was checked."""
    yes, no = (sum(chance for code, chance in zip(codes, chances, strict=True) if code == side) for side in (YES, NO))
    belief = yes / (yes + no) if yes + no else 0.5
    return max(belief, math.nextafter(0.5, 1)) if codes[0] == YES else belief


def _answer(row: RowPolls, code: int, belief: float, candidates: list[Candidate] | None) -> Answer:
    """A row's polls are shown one after another, without the time that it spent waiting for other rows."""
    seconds = 0.0
    for poll in row.polls:
        poll.started, seconds = seconds, round(seconds + poll.seconds, 9)
    spent, given = round(sum(poll.price for poll in row.polls), 9), code != NO_VALUE
    (predicate, instance, _), reason = row.query, REASONS[given]
    result = QueryResult(instance, predicate, belief, given, reason, spent, seconds, row.polls, candidates=candidates)
    return LIKELIEST.answer(result)
