"""The numbering of predicates, polls and scores that every array follows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State
from askworld.core.billing import Billing
from askworld.core.errors import QueryError, unknown
from askworld.core.gates import Gate, Gates, open_polls
from askworld.core.question import CATEGORIES, MOST_PROPOSALS, Question
from askworld.core.resource import Terms


class Poll(NamedTuple):
    """One call that can be made. `predicate` is None for scope `instance`."""

    resource: str
    predicate: str | None

    def __str__(self) -> str:
        return self.resource if self.predicate is None else f"{self.resource}({self.predicate})"


class Feature(NamedTuple):
    """One number that a poll can return. `signal` is empty for a plain score."""

    poll: int
    predicate: str
    signal: str


# The signals of a response's values, surest first. Such a feature's score is the confidence, or 1 if none was given.
# A source's own signals are stripped, so none starts with a space.
VALUE_SIGNALS = tuple(f" value {rank + 1}" for rank in range(MOST_PROPOSALS))


class Catalog:
    """The predicates that can be asked, the polls that can be made, and the features that they return.

    Attributes:
        questions: For each predicate that is not yes/no, the answers that it takes.
        takes_value: [predicates]: whether it has a question.
        value_features: The features that come with a value. `Episode.values` has a column for each.
        spelling_trust: [value_features]: from 1 up.
        free: [polls]: those that take no time and no money, such as reading a field.
        gates: By predicate, the polls that may be made only after certain responses. Only a log leads to any.
    """

    def __init__(
        self,
        predicates: Sequence[str],
        polls: Sequence[Poll],
        features: Sequence[Feature],
        resources: Mapping[str, Terms],
        billing: Billing | None = None,
        questions: Mapping[str, Question] | None = None,
        gates: Gates | None = None,
    ) -> None:
        self.predicates = tuple(predicates)
        self.polls = tuple(polls)
        self.features = tuple(features)
        self.resources = dict(resources)
        self.gates = {name: own for name, own in (gates or {}).items() if own and name in self.predicates}
        self.gated_resources = {polls[gate.poll].resource for own in self.gates.values() for gate in own}
        self.billing = billing or Billing.as_declared(len(polls))
        self.poll_numbers = {poll: number for number, poll in enumerate(polls)}
        self.feature_numbers = {feature: number for number, feature in enumerate(features)}
        self.feature_poll = np.array([feature.poll for feature in features], dtype=np.intp)
        self.polls_of = {name: np.flatnonzero([poll.resource == name for poll in polls]) for name in resources}
        self._predicate_numbers = {predicate: number for number, predicate in enumerate(predicates)}

        self.questions = dict(questions or {})
        self.takes_value = np.array([name in self.questions for name in predicates], dtype=bool)
        self.value_features = np.flatnonzero([feature.signal in VALUE_SIGNALS for feature in features])
        self.value_columns = {feature: column for column, feature in enumerate(self.value_features.tolist())}
        # Of the sources that wrote a value, the dearest is trusted with its spelling. The first breaks a tie.
        prices = [resources[name].cost_of(about).price for name, about in polls]
        order = np.argsort(-np.take(prices, self.feature_poll[self.value_features]), kind="stable")
        self.spelling_trust = len(order) - order.argsort()
        self.free = np.array([not any(resources[name].cost_of(about)) for name, about in polls], dtype=bool)
        self.has_free_polls = bool(self.free.any())

        about = np.array([self._predicate_numbers.get(poll.predicate or "", -1) for poll in polls])
        # [predicates, polls]: whether a poll is about that very predicate.
        self.own = about == np.arange(len(predicates))[:, None]

    def predicate_number(self, predicate: str) -> int:
        try:
            return self._predicate_numbers[predicate]
        except KeyError:
            raise QueryError(unknown("predicate", str(predicate), self.predicates)) from None

    def code(self, predicate: str, value: str) -> int:
        """What stands for a value about this predicate in arrays."""
        return self.questions.get(predicate, CATEGORIES).code(value)

    def with_predicates(self, predicates: Sequence[str]) -> Self:
        """The same polls, for asking only these."""
        return self.replaced(predicates=predicates)

    def replaced(self, **parts: Any) -> Self:
        """A catalog like this one, with other values for some arguments of the constructor."""
        names = "predicates", "polls", "features", "resources", "billing", "questions", "gates"
        return type(self)(**{name: getattr(self, name) for name in names} | parts)

    def gated(self, predicate: Ints) -> Iterator[tuple[Ints, Sequence[Gate]]]:
        """The rows of each predicate that has gates, with those gates."""
        for name, gates in self.gates.items():
            if len(rows := np.flatnonzero(predicate == self._predicate_numbers[name])):
                yield rows, gates

    def open_polls(self, predicate: Ints, heard: Bools, lost: Bools, scores: Floats, values: Ints) -> Bools:
        """`gates.open_polls`, for queries of any predicates."""
        is_open = np.ones(heard.shape, dtype=bool)
        for rows, gates in self.gated(predicate):
            is_open[rows] = open_polls(gates, heard[rows], lost[rows], scores[rows], values[rows])
        return is_open

    def edited_resources(self, resources: Mapping[str, Terms]) -> list[str]:
        """The resources whose scoring settings are known to differ from those that were recorded."""
        return [
            name
            for name, trained in self.resources.items()
            if trained.fingerprint and resources[name].fingerprint not in ("", trained.fingerprint)
        ]

    def state(self) -> State:
        parts = {name: getattr(self, name) for name in ("predicates", "polls", "features", "resources", "gates")}
        questions = {name: question.state() for name, question in self.questions.items()}
        return dict(msgspec.to_builtins(parts), billing=self.billing._asdict(), questions=questions)

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(
            msgspec.convert(state["predicates"], list[str]),
            msgspec.convert(state["polls"], list[Poll]),
            msgspec.convert(state["features"], list[Feature]),
            msgspec.convert(state["resources"], dict[str, Terms]),
            Billing(**state["billing"]) if "billing" in state else None,
            {name: Question.load(each) for name, each in state.get("questions", {}).items()},
            msgspec.convert(state.get("gates", {}), dict[str, list[Gate]]),
        )
