"""Taking the labels that a table lacks from one resource's own recorded calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from askworld.core.answer import PollTrace, Scores
from askworld.core.catalog import Poll
from askworld.core.errors import ConfigError, DataError, listed
from askworld.core.recording import Recording
from askworld.core.reference import said
from askworld.core.resource import Resource
from askworld.core.status import OK
from askworld.data.labels import NO_LABEL, Label
from askworld.jobs.record.plan import RecordPlan


class ReferenceLabels:
    """Some labels, of which the blank ones are filled in as the reference's responses become known.

    Attributes:
        fault: Why its responses cannot be read as labels, once one has shown that.
    """

    def __init__(self, resource: Resource, labels: list[Label], recording: Recording | None) -> None:
        self._resource, self._labels, self.fault = resource, labels, ""
        self._labelled = {label.instance for label in labels if label.truth != NO_LABEL}
        self._unheard = defaultdict[str, set[str]](set)  # predicates, by instance
        self._answers: dict[tuple[str, str], bool | str] = {}
        self._silent, self._strays = 0, list[str]()
        blank = [label for label in labels if label.truth == NO_LABEL]
        if unserved := sorted({label.predicate for label in blank if not resource.serves(label.predicate)}):
            raise ConfigError(f"resource {resource.name!r} is not asked about {listed(unserved)}, so cannot label that")
        for label in blank:
            self._unheard[label.instance].add(label.predicate)
        if recording is not None:
            for response in _recorded(recording, resource.name, self._unheard):
                self._read(*response)
        self.check()

    def labels(self) -> list[Label]:
        """Those that are known by now."""
        filled = (label._replace(truth=self._answers.get(label[:2], label.truth)) for label in self._labels)
        return [label for label in filled if label.truth != NO_LABEL]

    def borrowed(self) -> dict[tuple[str, str], str]:
        """The resource's name, for each label that it has given."""
        return dict.fromkeys(self._answers.copy(), self._resource.name)

    def worth_polling(self, labels: Iterable[Label]) -> list[Label]:
        """Without the queries that it has left with no label."""
        return [
            label
            for label in labels
            if label.truth != NO_LABEL or label[:2] in self._answers or label.predicate in self._unheard[label.instance]
        ]

    def lead(self, plan: RecordPlan) -> None:
        """Have the other resources wait for it, so that they are paid only where there is a label."""
        self._plan = plan
        plan.hold(
            (name for name, own in self._unheard.items() if own and name not in self._labelled), self._resource.name
        )

    def hear(self, instance: str, poll: Poll, trace: PollTrace) -> None:
        """Take in a poll of the plan that it leads."""
        if poll.resource != self._resource.name or trace.status != "ok":
            return
        self._read(instance, poll, trace.scores)
        if self.fault:
            self._plan.stopped = True
        elif instance in self._labelled:
            self._plan.release(instance)
        elif not self._unheard[instance]:
            self._plan.drop(instance)

    def check(self) -> None:
        """Refuse to go on after a `fault`."""
        if self.fault:
            name = self._resource.name
            raise DataError(
                f"resource {name!r} {self.fault}. Take the labels from another resource, or change what this one"
                f" returns and pass --discard {name}; the calls made so far are kept"
            )

    def outlook(self) -> list[str]:
        """For the preview."""
        if not (count := sum(map(len, self._unheard.values()))):
            return []
        return [
            f"Up to {count:,} labels will be what {self._resource.name} says in these same calls. Where it has no"
            " opinion, the others are not asked."
        ]

    def outcome(self) -> list[str]:
        """For the summary."""
        name, truths = self._resource.name, {label.truth for label in self.labels() if isinstance(label.truth, bool)}
        notes = [f"{len(self._answers):,} labels are what {name} said, so a precision will mean agreement with it."]
        if self._silent:
            notes.append(
                f"It had no opinion on {self._silent:,} queries. They have no label, and no figure covers them."
            )
        if self._strays:
            notes.append(
                f"{len(self._strays):,} have no label, as its answer is no choice, such as {self._strays[0]!r:.80}."
            )
        if unheard := sum(map(len, self._unheard.values())):
            notes.append(f"{unheard:,} have none yet, as its call failed or was not made; run this again for them.")
        if len(truths) == 1:
            notes.append(f"Every yes/no label is {'yes' if truths.pop() else 'no'}, and `train` needs both.")
        return notes

    def _read(self, instance: str, poll: Poll, scores: Scores) -> None:
        unheard = self._unheard[instance]
        for predicate in sorted(unheard if poll.predicate is None else unheard & {poll.predicate}):
            question = self._resource.questions.get(predicate)
            try:
                answer = said(scores, predicate, question is not None)
            except DataError as error:
                self.fault = self.fault or str(error)
                return
            unheard.remove(predicate)
            if answer is None:
                self._silent += 1
            elif question and question.choices and question.code(str(answer)) not in question.choices:
                self._strays.append(str(answer))
            else:
                spelt = question.choices.get(question.code(str(answer)), answer) if question else answer
                self._answers[instance, predicate] = spelt
                self._labelled.add(instance)


def _recorded(recording: Recording, resource: str, instances: Iterable[str]) -> Iterator[tuple[str, Poll, Scores]]:
    """The resource's responses about these instances."""
    catalog, wanted = recording.catalog, set(instances)
    is_wanted = np.array([name in wanted for name in recording.instances], dtype=bool)
    for poll in catalog.polls_of.get(resource, ()):
        rows = np.flatnonzero(is_wanted & (recording.outcome[:, poll] == OK))
        responses = recording.responses_to(rows, np.full(len(rows), poll), np.ones(len(rows), dtype=bool))
        for row, scores in zip(rows.tolist(), responses, strict=True):
            yield recording.instances[row], catalog.polls[poll], scores
