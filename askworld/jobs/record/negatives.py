"""Drawing false labels from true ones. The draws are seeded, and take nothing more from labels that they balanced."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import NamedTuple

from askworld.core.query import NO_FIELDS
from askworld.data.cells import Fields, appearance, column_key
from askworld.data.labels import Label

RANDOM_TRIES = 8

FieldsByInstance = Mapping[str, Mapping[str, str]]


class Triple(NamedTuple):
    """What a relation's label is about, whatever its case and spacing."""

    subject: str
    predicate: str
    object: str


def triples_of(labels: Iterable[Label], fields: FieldsByInstance) -> dict[tuple[str, str], Triple]:
    """By instance and predicate, for the labels that have a subject and an object."""
    triples = {}
    if not all(end in next(iter(fields.values()), NO_FIELDS) for end in ("subject", "object")):
        return {}
    for label in labels:
        own = fields.get(label.instance, NO_FIELDS)
        subject, other = (appearance(own.get(end, "").replace("_", " ")).casefold() for end in ("subject", "object"))
        if subject and other:
            triples[label[:2]] = Triple(subject, label.predicate, other)
    return triples


def without_known_facts(labels: list[Label], drawn: set[tuple[str, str]], fields: FieldsByInstance) -> list[Label]:
    """The labels, less those that were drawn and have since been given as true under another name."""
    triples = triples_of(labels, fields) if drawn else {}
    facts = {triples[label[:2]] for label in labels if label.truth and label[:2] in triples}
    return [label for label in labels if not (label[:2] in drawn and triples.get(label[:2]) in facts)]


def drawn_negatives(labels: list[Label], fields: FieldsByInstance) -> list[Label]:
    """Enough to give each predicate as many no as yes in each split. Those of a relation are new instances."""
    tested = {label.instance for label in labels if label.test}
    lacking: Counter[tuple[str, bool]] = Counter()
    for label in labels:
        lacking[label.predicate, label.instance in tested] += 1 if label.truth else -1
    swapper, known = ObjectSwapper(labels, fields, tested), {label[:2] for label in labels}
    positives = sorted({label.instance for label in labels if label.truth and label[:2] not in swapper.triples})
    pools = {test: [name for name in positives if (name in tested) == test] for test in (False, True)}
    drawn: list[Label] = []
    for (predicate, test), wanted in sorted((+lacking).items()):
        if predicate in swapper.facts:
            drawn += swapper.negatives(predicate, wanted, test=test)
        else:
            free = [name for name in pools[test] if (name, predicate) not in known]
            chosen = random.Random(predicate).sample(free, min(wanted, len(free)))
            drawn += (Label(name, predicate, False, test, NO_FIELDS) for name in chosen)
    return drawn


class ObjectSwapper:
    """Gives a fact the object of another fact of its relation, so that its types alone do not show it to be false."""

    def __init__(self, labels: list[Label], fields: FieldsByInstance, tested: set[str]) -> None:
        self.triples = triples_of(labels, fields)
        self.facts: dict[str, list[str]] = {}  # the true instances, by relation
        for name, relation in sorted(label[:2] for label in labels if label.truth and label[:2] in self.triples):
            self.facts.setdefault(relation, []).append(name)
        self._fields, self._tested = fields, tested
        self._taken, self._names = set(self.triples.values()), {*fields, *(label.instance for label in labels)}
        self._denied = {
            self.triples[label[:2]][:2] for label in labels if not label.truth and label[:2] in self.triples
        }

    def negatives(self, relation: str, wanted: int, *, test: bool) -> Iterator[Label]:
        """One for each fact in turn, until there are enough or no swap is left."""
        facts, rng = self.facts[relation], random.Random(relation)
        triple = {name: self.triples[name, relation] for name in facts}
        each_object = list({triple[name].object: name for name in facts}.values())
        moving = self._about_the_object(relation)
        own = [name for name in rng.sample(facts, len(facts)) if (name in self._tested) == test]
        waiting = deque(sorted(own, key=lambda name: triple[name][:2] in self._denied))
        while waiting and wanted:
            fact = waiting.popleft()
            # Objects are drawn as often as they are true, or a common one would give the label away.
            for donor in chain(rng.choices(facts, k=RANDOM_TRIES), each_object):
                if self._take(triple[fact]._replace(object=triple[donor].object)):
                    name, fields = self._swapped(fact, donor, moving)
                    yield Label(name, relation, False, test, fields)
                    waiting.append(fact)
                    wanted -= 1
                    break

    def _take(self, triple: Triple) -> bool:
        subject, relation, other = triple
        # The relation may hold both ways, as marriage does.
        if subject == other or triple in self._taken or (other, relation, subject) in self._taken:
            return False
        self._taken.add(triple)
        return True

    def _about_the_object(self, relation: str) -> set[str]:
        """The fields that go with the object: by their name, or as an object that recurs always has the same value."""
        facts, moving = self.facts[relation], set()
        for column in self._fields[facts[0]]:
            values: defaultdict[str, set[str]] = defaultdict(set)
            for name in facts:
                values[self.triples[name, relation].object].add(self._fields[name][column])
            follows = len(values) < len(facts) and all(len(each) == 1 for each in values.values())
            if column_key(column).startswith("object") or (follows and not column_key(column).startswith("subject")):
                moving.add(column)
        return moving

    def _swapped(self, fact: str, donor: str, moving: set[str]) -> tuple[str, Fields]:
        """A name and fields that are written as the fact's are, since sources may read the object from either."""
        own, other = self._fields[fact], self._fields[donor]

        def swap(text: str) -> str:
            return other["object"].join(text.rsplit(own["object"], 1))

        fields = Fields(own)
        for column in own:
            if column in moving:
                fields[column] = other[column]
            elif not column_key(column).startswith("subject"):
                fields[column] = swap(own[column])
        spelt_out = own["object"] in fact.replace(own["subject"], "", 1)
        stem = swap(fact) if spelt_out else f"{own['subject']} | {other['object']}"
        numbered = chain([stem], (f"{stem} ({number})" for number in count(2)))
        name = next(name for name in numbered if name not in self._names)
        self._names.add(name)
        return name, fields
