"""The numbering of predicates, polls and scores that every array follows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from askworld.core.arrays import State
from askworld.core.billing import Billing
from askworld.core.errors import QueryError, unknown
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


class Catalog:
    """The predicates that can be asked, the polls that can be made, and the features that they return."""

    def __init__(
        self,
        predicates: Sequence[str],
        polls: Sequence[Poll],
        features: Sequence[Feature],
        resources: Mapping[str, Terms],
        billing: Billing | None = None,
    ) -> None:
        self.predicates = tuple(predicates)
        self.polls = tuple(polls)
        self.features = tuple(features)
        self.resources = dict(resources)
        self.billing = billing or Billing.as_declared(len(polls))
        self.poll_numbers = {poll: number for number, poll in enumerate(polls)}
        self.feature_numbers = {feature: number for number, feature in enumerate(features)}
        self.feature_poll = np.array([feature.poll for feature in features], dtype=np.intp)
        self.polls_of = {name: np.flatnonzero([poll.resource == name for poll in polls]) for name in resources}
        self._predicate_numbers = {predicate: number for number, predicate in enumerate(predicates)}

        about = np.array([self._predicate_numbers.get(poll.predicate or "", -1) for poll in polls])
        # [predicates, polls]: whether a poll is about that very predicate.
        self.own = about == np.arange(len(predicates))[:, None]

    def predicate_number(self, predicate: str) -> int:
        try:
            return self._predicate_numbers[predicate]
        except KeyError:
            raise QueryError(unknown("predicate", str(predicate), self.predicates)) from None

    def edited_resources(self, resources: Mapping[str, Terms]) -> list[str]:
        """The resources whose scoring settings are known to differ from those that were recorded."""
        return [
            name
            for name, trained in self.resources.items()
            if trained.fingerprint and resources[name].fingerprint not in ("", trained.fingerprint)
        ]

    def state(self) -> State:
        parts = {name: getattr(self, name) for name in ("predicates", "polls", "features", "resources")}
        return dict(msgspec.to_builtins(parts), billing=self.billing._asdict())

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(
            msgspec.convert(state["predicates"], list[str]),
            msgspec.convert(state["polls"], list[Poll]),
            msgspec.convert(state["features"], list[Feature]),
            msgspec.convert(state["resources"], dict[str, Terms]),
            Billing(**state["billing"]) if "billing" in state else None,
        )
