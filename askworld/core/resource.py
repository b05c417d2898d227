"""A resource: a source of opinions, with a name and declared terms."""

import dataclasses
import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec

from askworld.core.errors import ConfigError, unknown
from askworld.core.query import NO_FIELDS
from askworld.core.question import Proposal, Question

Scope = Literal["predicate", "instance"]
UNDECLARED = math.nan  # a price that is left to the source


class Cost(NamedTuple):
    """What one poll is declared to take."""

    seconds: float
    price: float


@dataclass(frozen=True, slots=True)
class Terms:
    """The part of a resource that planning needs. A config, a recording and a model each hold a copy."""

    scope: Scope
    cost: Cost
    overrides: Mapping[str, Cost] = field(default_factory=dict)  # by predicate
    cross_predicate: bool = True
    fingerprint: str = ""  # of the scoring settings; empty when unknown

    def __post_init__(self) -> None:
        if self.scope not in ("predicate", "instance"):
            raise ValueError(f"scope must be 'predicate' or 'instance', not {self.scope!r}")
        for cost in (self.cost, *self.overrides.values()):
            for name, amount in cost._asdict().items():
                if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 <= amount < math.inf:
                    raise ValueError(f"{name} must be a finite number of zero or more, not {amount!r}")

    def cost_of(self, predicate: str | None) -> Cost:
        return self.overrides.get(predicate or "", self.cost)


# About one predicate: a score, named signals, a value or several, or None for no opinion.
Score = float | bool | Mapping[str, float | bool | None] | str | Proposal | Sequence[str | Proposal] | None
# Scope `predicate` gives a Score, and scope `instance` gives one for each predicate.
Opinion = Score | Mapping[str, Score]


class Request(NamedTuple):
    """What one poll asks. `predicate` is None for scope `instance`."""

    predicate: str | None
    instance: str
    fields: Mapping[str, str] = NO_FIELDS


@dataclass(frozen=True, slots=True)
class Priced:
    """An opinion, or the opinions of one batch, with what it really cost."""

    opinion: Opinion | Sequence[Any]
    price: float


# What a batch endpoint gives for each request, in order. An exception fails that poll alone.
Opinions = Sequence[Opinion | Priced | Exception]


class Source(ABC):
    """Where opinions come from. A resource kind is a dataclass of this type, whose fields are its TOML keys."""

    # Whether the work goes on after a cancel, as it does on a server. Such a call keeps its slot until it returns.
    outlives_cancel: ClassVar[bool] = False
    # Whether it calls `departure.depart` as each request is sent, so that one which is stopped earlier is free.
    tells_departure: ClassVar[bool] = False

    @abstractmethod
    def poll(self, request: Request) -> Opinion | Priced | Awaitable[Opinion | Priced]:
        """Make one call. `async def` runs on the event loop and must not block; plain `def` runs in a thread.

        Returns:
            A finite number or a dict of named signals; a value, as text or a `Proposal`, or a list of values; or None
            for no opinion. With scope `instance`, a dict of those by predicate. Wrap it in `Priced` to report what it
            cost. The `questions` of the resource that `start` was given say which predicates take a value.

        Raises:
            PollError: The call failed. Any other exception fails the poll too, but its text is not shown.
            RequestError: This request cannot be sent.
        """

    def poll_many(self, requests: Sequence[Request]) -> Opinions | Priced | Awaitable[Opinions | Priced]:
        """Make one call for several requests. It takes the place of `poll` if the resource has a `batch_size`.

        Returns:
            For each request in order, what `poll` would return, or the exception that it would raise. Wrap the list
            in `Priced` to report what the whole call cost.

        Raises:
            PollError: The whole call failed.
        """
        raise NotImplementedError

    def reads(self) -> Collection[str] | None:
        """What a response depends on besides the predicate: "instance" and the names of fields, or None for all.

        Polls that agree in these are identical, and are bought once. It is asked after `start`.
        """
        return None

    def reports_prices(self) -> bool:
        """Whether it returns `Priced`. With `outlives_cancel`, a call is then heard out to learn its price."""
        return False

    async def start(self, resource: "Resource") -> None:  # noqa: B027
        """Open files and connections, before the first poll. Raise `ConfigError` if the settings cannot work."""

    async def stop(self) -> None:  # noqa: B027
        """Release what `start` opened."""

    def expect_graded_scores(self) -> None:  # noqa: B027
        """Called after `start` if this resource has given scores other than 0 and 1, as its recording shows.

        A source that can fall back on a bare yes or no should fail such polls from now on.
        """

    def expect_questions(self, questions: Mapping[str, Question]) -> None:  # noqa: B027
        """Called with the resource's `questions` in place of `start`, on a copy that is only asked for quotes."""

    def scoring_settings(self) -> object:
        """The JSON values that decide what a score means, such as a prompt. Only their hash is stored.

        Return None if they cannot be known.
        """
        return None

    def quote(self, request: Request) -> float | None:
        """The most that this request will cost, in place of the declared price; None if that is all it knows.

        It is asked before every query, about polls that may never be made, so it must be quick and make no call.
        """
        return None

    def defaults(self) -> Mapping[str, Any]:
        """Values for `price`, `predicates`, `max_concurrency` and a config's `seconds` and `scope`, if not declared."""
        return {}

    def still_holds(self, request: Request) -> bool:
        """Whether a poll that has begun is still in a queue of the source's own, so that no server has counted it."""
        return False

    @classmethod
    def from_config(cls, settings: Mapping[str, Any], folder: Path) -> Self:
        """Build the source from the kind's own keys in a config. A `Path` field is relative to `folder`.

        Raises:
            ConfigError: A key is not one of the dataclass's fields.
        """
        has_keys = dataclasses.is_dataclass(cls)
        keys = [item.name for item in dataclasses.fields(cls) if item.init] if has_keys else []  # type: ignore[arg-type]
        if strays := [key for key in settings if key not in keys]:
            raise ConfigError(unknown("key", strays[0], [*keys, *COMMON_KEYS]))

        def decode(kind: type, value: Any) -> Path:
            if kind is not Path or not isinstance(value, str):
                raise TypeError(f"Expected a path, got `{type(value).__name__}`")
            return folder / Path(value).expanduser()

        return msgspec.convert(settings, cls, dec_hook=decode) if has_keys else cls()


@dataclass(frozen=True)
class Resource:
    """A source, with what it costs and how hard it may be driven.

    Args:
        name: What recordings, models and answers call it.
        source: A `Source`, or a function of `(predicate, instance)`, which may also take `fields`.
        seconds: How long a poll usually takes.
        price: The most that a poll costs, in any unit that all resources share. A source that quotes its own
            prices, such as a language model with token prices, needs none.
        scope: "predicate" if a poll is about one predicate; "instance" if it scores many at once.
        predicates: Those that it serves; None means all.
        cross_predicate: False polls it only about the query's own predicate.
        costs: By predicate, where they differ from `seconds` and `price`.
        rate_limit: The most calls in any `rate_period` seconds.
        max_concurrency: The most calls in flight.
        retries: Further attempts after a failure that may pass.
        cache_size: How many responses to keep, each for `cache_seconds`, to make repeats free.
        batch_size: The most requests in one call, for a source that takes many. `price` is still for one request.
        batch_wait: The most seconds that a request waits for others to share its call.
        folder: The project's, where the calls under a quota are counted. By default the config's, or the current one.
        questions: The predicates that are not yes/no. A config, a model or the argument `predicates` fills it in.

    Raises:
        ConfigError: A value makes no sense.
    """

    name: str
    source: Source | Callable[..., Any]
    _: KW_ONLY
    seconds: float
    price: float = UNDECLARED
    scope: Scope = "predicate"
    predicates: Sequence[str] | None = None
    cross_predicate: bool = True
    costs: Mapping[str, Cost] = field(default_factory=dict)
    rate_limit: int | None = None
    rate_period: float = 1.0
    max_concurrency: int | None = None
    retries: int = 1
    cache_size: int = 0
    cache_seconds: float = 3600.0
    batch_size: int = 1
    batch_wait: float = 0.05
    folder: Path | None = field(default=None, compare=False, repr=False)
    questions: Mapping[str, Question] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.predicates is None and isinstance(self.source, Source):
            object.__setattr__(self, "predicates", self.source.defaults().get("predicates"))
        if self.price is UNDECLARED and isinstance(self.source, Source):
            object.__setattr__(self, "price", self.source.defaults().get("price", UNDECLARED))
        try:
            self._check()
        except ValueError as error:
            raise ConfigError(f"resource {self.name!r}: {error}") from None

    def _check(self) -> None:
        if not self.name or self.name != self.name.strip():
            raise ValueError("a name cannot be empty, or start or end with a space")
        if not (isinstance(self.source, Source) or callable(self.source)):
            raise ValueError(f"the source must be a Source or a function, not a {type(self.source).__name__}")
        if isinstance(self.predicates, str) or (self.predicates is not None and not self.predicates):
            raise ValueError("predicates must be a list of at least one name")
        if self.scope == "instance" and (self.costs or not self.cross_predicate):
            raise ValueError("costs and cross_predicate need scope 'predicate'")
        if self.price is UNDECLARED:
            raise ValueError("key 'price' is missing; declare the most that a poll costs")
        Terms(self.scope, Cost(self.seconds, self.price), self.costs)
        counts = {"rate_limit": 1, "max_concurrency": 1, "retries": 0, "cache_size": 0, "batch_size": 1}
        for key, least in counts.items():
            count = getattr(self, key)
            if count is not None and not (isinstance(count, int) and count >= least):
                raise ValueError(f"{key} must be a whole number of at least {least}, not {count!r}")
        for key in "rate_period", "cache_seconds":
            if not 0 < getattr(self, key) <= math.inf:
                raise ValueError(f"{key} must be above zero, not {getattr(self, key)!r}")
        if not 0 <= self.batch_wait < math.inf:
            raise ValueError(f"batch_wait must be a finite number of zero or more, not {self.batch_wait!r}")
        if self.batch_size > 1 and getattr(type(self.source), "poll_many", None) is Source.poll_many:
            raise ValueError("its kind takes one request in a call, so it can have no batch_size")

    def serves(self, predicate: str) -> bool:
        """Whether it may be polled about this predicate."""
        return self.predicates is None or predicate in self.predicates

    def cost_of(self, predicate: str | None) -> Cost:
        """What a poll about this predicate is declared to take."""
        return self.costs.get(predicate or "") or Cost(self.seconds, self.price)

    def terms(self) -> Terms:
        """What planning needs to know. The fingerprint of a source may be known only once it has started."""
        settings = self.source.scoring_settings() if isinstance(self.source, Source) else None
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        # The prefix keeps a spreadsheet from reading the digest as a number.
        fingerprint = "" if settings is None else f"sha256:{digest[:16]}"
        return Terms(self.scope, Cost(self.seconds, self.price), self.costs, self.cross_predicate, fingerprint)


COMMON_KEYS = tuple(item.name for item in dataclasses.fields(Resource) if item.kw_only and item.compare)
