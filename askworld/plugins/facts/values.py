"""The values that a name's facts propose: a relation's objects, or the name's categories."""

from collections.abc import Collection, Mapping
from heapq import nlargest

from askworld.core.errors import ConfigError
from askworld.core.question import MOST_PROPOSALS, Proposal
from askworld.core.resource import Resource, Score
from askworld.data.labels import predicate_key
from askworld.plugins.facts.table import PAIR


class FactValues:
    """Reads scores by predicate or by `value_fact` as answers to a resource's questions.

    Args:
        listed: The table's predicates.
        category: The key of that name.
    """

    def __init__(self, resource: Resource, listed: Collection[str], category: str | None) -> None:
        if category is not None and category not in resource.questions:
            raise ConfigError(f"key 'category': declare the answers of {category!r}, in [predicates.{category}]")
        spellings = {predicate_key(name): name for name, *_ in (each.partition(PAIR) for each in listed)}
        valued = set(map(predicate_key, resource.questions))
        categories = {key: name for key, name in spellings.items() if key not in valued}
        self._scored = set(categories.values())
        self._relations: dict[str, str] = {}  # by question: how the names of its facts begin
        self._categories: dict[str, dict[str, str]] = {}  # by question: the value that each category stands for
        for name, question in resource.questions.items():
            choices = {
                categories[key]: each
                for each in question.choices.values()
                if (key := predicate_key(each)) in categories
            }
            if not resource.serves(name):
                continue
            if predicate_key(name) in spellings:
                self._relations[name] = spellings[predicate_key(name)] + PAIR
            if choices:
                self._categories[name] = choices
            elif name == category:
                self._categories[name] = {each: each for each in self._scored}
        self._has_values = bool(valued)

    def knows(self, predicate: str) -> bool:
        """Whether the table can propose any value of this predicate."""
        return predicate in self._relations or predicate in self._categories

    def proposals(self, predicate: str, scores: Mapping[str, float]) -> list[Proposal] | None:
        """The surest values among one name's scores. A known falsehood is none."""
        start, categories = self._relations.get(predicate), self._categories.get(predicate, {})
        found = [
            (categories.get(name) or name.partition(PAIR)[2], score)
            for name, score in scores.items()
            if score > 0 and (name in categories or (start and name.startswith(start)))
        ]
        return [Proposal(*each) for each in nlargest(MOST_PROPOSALS, found, key=lambda each: each[1])] or None

    def opinions(self, scores: Mapping[str, float]) -> Mapping[str, Score]:
        """One name's scores and values by predicate, for scope `instance`."""
        if not self._has_values:
            return scores
        values = {name: self.proposals(name, scores) for name in self._relations | self._categories}
        plain = {name: score for name, score in scores.items() if name in self._scored}
        return {**plain, **{name: found for name, found in values.items() if found}}
