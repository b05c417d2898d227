"""A model for `ask` and `serve`, from a random sample of a match's rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from askworld.core.arrays import Floats
from askworld.core.catalog import Poll
from askworld.core.query import NO_FIELDS
from askworld.core.question import Question
from askworld.core.reference import said
from askworld.core.resource import Terms
from askworld.data.labels import Label
from askworld.jobs.match.part import PolledPart, Poller
from askworld.jobs.record.folder import locked
from askworld.matching.evidence import REFERENCE
from askworld.matching.matcher import Matcher

FEWEST_ROWS, MOST_ROWS, SHARE = 400, 2000, 0.1


def sample_size(rows: int) -> int:
    return min(max(FEWEST_ROWS, int(SHARE * rows)), MOST_ROWS, rows)


def record_sample(part: PolledPart, draws: Floats, matcher: Matcher, poller: Poller, rows: int, path: Path) -> None:
    """Complete a sample of the first part for the route's sources and the reference, and write it as a recording.

    The rows that the reference answered anyway are mostly doubtful ones, and would certify nothing about the rest.
    The sample is the first rows and those with the lowest `draws`: both are random, and many are paid for already.
    """
    evidence, columns = part.evidence, [*matcher.route, REFERENCE]
    chosen = np.argsort(np.where(evidence.place < matcher.first_labels, -1, draws), kind="stable")[: sample_size(rows)]
    wanted = np.zeros(evidence.heard.shape, dtype=bool)
    wanted[chosen[:, None], columns] = True
    part.poll(wanted)

    questions, names = part.reader.questions, [part.resources[column] for column in columns]
    labelled, fields = {}, dict[str, Mapping[str, str]]()
    for row in (part.rows[place] for place in chosen.tolist()):
        (predicate, instance, own), response = row.query, row.response(names[REFERENCE])
        truth = response and said(response.scores, predicate, predicate in questions)
        if (
            truth is not None
            and _is_allowed(truth, questions.get(predicate))
            and fields.setdefault(instance, own) == own
        ):
            labelled[instance, predicate] = truth, row
    # A row that shared another's call paid nothing and took no time, which a new query will not.
    paid = {
        (name, poller.call_key(name, row)): response
        for row in part.rows
        for name in names
        if (response := row.response(name)) and response.price
    }
    with locked(path, questions) as folder:
        terms = {name: _own_predicate_only(poller.terms[name]) for name in names}
        labels = [Label(*pair, truth, False, NO_FIELDS) for pair, (truth, _) in labelled.items()]
        folder.describe(labels, set(), dict.fromkeys(labelled, names[REFERENCE]), terms, fields)
        with folder.appending(lambda *_: False) as log:
            for _, row in labelled.values():
                for name in names:
                    if attempts := [poll for poll in row.polls if poll.resource == name and poll.status != "cancelled"]:
                        trace = paid.get((name, poller.call_key(name, row)), attempts[-1])
                        stated = poller.stated_price(name, row.query)
                        quote = None if stated == terms[name].cost_of(trace.predicate).price else stated
                        log.add(row.query.instance, Poll(name, trace.predicate), trace, trace.price, quote)


def _is_allowed(truth: bool | str, question: Question | None) -> bool:
    return question is None or not question.choices or question.code(str(truth)) in question.choices


def _own_predicate_only(terms: Terms) -> Terms:
    return replace(terms, cross_predicate=False) if terms.scope == "predicate" else terms
