"""The demo's tables: labels, queries, and what each resource knows."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import groupby, islice
from pathlib import Path

from askworld.core.query import NO_FIELDS
from askworld.data.labels import Label
from askworld.data.recording_files import LABELS_HEADER
from askworld.data.tables import write_table
from askworld.demo import lists
from askworld.jobs.record.negatives import drawn_negatives
from askworld.plugins.facts.table import normalised

LABELS_PER_CATEGORY = 60
CHOICES_PER_CATEGORY = 12
EXAMPLES_PER_CATEGORY = 300
TEST_SHARE = 0.2
VOTED_SHARE = 0.2
VOTER_ACCURACY = 0.85
HEADER = ("instance", "predicate")
RELATION_HEADER = ("subject", "predicate", "object")


def write_tables(folder: Path) -> None:
    """Write each table that is not there yet."""
    truth = lists.categories()
    labels = _labels(truth)
    labelled = [(name, about, int(true), "test" if test else "train") for name, about, true, test, _ in labels]
    test_queries = [(label.instance, label.predicate) for label in labels if label.test]
    tables: dict[str, tuple[tuple[str, ...], Callable[[], Iterable[Iterable[object]]]]] = {
        "labels.csv": (LABELS_HEADER, lambda: labelled),
        "queries.csv": (HEADER, lambda: random.Random(0).sample(test_queries, 200)),
        "data/geonames.csv": (HEADER, lists.geonames),
        "data/iso_codes.csv": (HEADER, lists.iso_codes),
        "data/lexers.csv": (HEADER, lists.lexers),
        "data/candidates.csv": ((*HEADER, "confidence"), lists.candidates),
        "data/spelling_examples.csv": (HEADER, lambda: _unlabelled(truth, labels)),
        "data/simulated_votes.csv": (("entity", "attribute", "yes", "no"), lambda: _simulated_votes(truth)),
        "values/labels.csv": (LABELS_HEADER, lambda: _value_labels(truth, labels)),
        "data/almanac.csv": (RELATION_HEADER, lists.almanac),
        "data/largest_cities.csv": ((*RELATION_HEADER, "confidence"), lists.largest_cities),
        "data/time_zones.csv": (RELATION_HEADER, lists.time_zones),
    }
    for name, (header, rows) in tables.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            write_table(folder / name, header, rows())


def _labels(truth: dict[str, list[str]]) -> list[Label]:
    """At most half of each category, and about as many names from the others."""
    positives = [
        Label(name, predicate, True, _is_test(name), NO_FIELDS)
        for predicate, names in truth.items()
        for name in names[: min(LABELS_PER_CATEGORY, len(names) // 2)]
    ]
    return positives + [
        label for label in drawn_negatives(positives, {}) if label.instance not in truth[label.predicate]
    ]


def _is_test(name: str) -> bool:
    return random.Random(normalised(name)).random() < TEST_SHARE


def _value_labels(truth: dict[str, list[str]], labels: list[Label]) -> lists.TableRows:
    """The category of some labelled names that have only one, and every country's capital."""
    listings = Counter(name for names in truth.values() for name in names)
    clear = [label for label in labels if label.truth and listings[label.instance] == 1]
    values = [
        (label.instance, "category", category)
        for category, own in groupby(clear, key=lambda label: label.predicate)
        for label in islice(own, CHOICES_PER_CATEGORY)
    ]
    values += [(country, "capital", capital) for country, capital in lists.capitals().items()]
    return ((*row, "test" if _is_test(row[0]) else "train") for row in values)


def _unlabelled(truth: dict[str, list[str]], labels: list[Label]) -> lists.TableRows:
    taken = {normalised(label.instance) for label in labels}
    spare = {about: [name for name in names if normalised(name) not in taken] for about, names in truth.items()}
    return lists.facts({about: names[:EXAMPLES_PER_CATEGORY] for about, names in spare.items()})


def _simulated_votes(truth: dict[str, list[str]]) -> lists.TableRows:
    """One to three votes on a few names, labelled or not: on each one's own category, and on three others."""
    rng = random.Random(0)
    known = {name: about for about, names in truth.items() for name in names[: 2 * LABELS_PER_CATEGORY]}
    for name, own in rng.sample(sorted(known.items()), round(VOTED_SHARE * len(known))):
        for about in dict.fromkeys([own, *rng.sample(sorted(truth), 3)]):
            rate = VOTER_ACCURACY if name in truth[about] else 1 - VOTER_ACCURACY
            votes = [rng.random() < rate for _ in range(rng.randint(1, 3))]
            yield name, about, votes.count(True), votes.count(False)
