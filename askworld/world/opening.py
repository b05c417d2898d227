"""Starting a model's resources, and stopping them again."""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.acting import CallablePolicy, Choose
from askworld.core.answer import Scores
from askworld.core.catalog import Poll
from askworld.core.costs import Costs
from askworld.core.errors import ConfigError, listed
from askworld.core.observation import Observer
from askworld.core.policy import Policy
from askworld.core.query import spending_cap
from askworld.core.question import Predicates, Question, as_questions, with_functions
from askworld.core.resource import Cost, Resource, Terms
from askworld.data.files import PathLike
from askworld.model import Model, as_model
from askworld.plugins.function import as_resource
from askworld.registry.config import DEFAULT_CONFIG, read_config
from askworld.runtime.account import open_account
from askworld.runtime.engine import Engine
from askworld.runtime.lifetime import open_clients
from askworld.runtime.pauses import short_collections
from askworld.world.blocking import BlockingWorld
from askworld.world.steering import Steering
from askworld.world.world import World

log = logging.getLogger("askworld")


def open(
    model: Model | PathLike,
    config: PathLike | None = None,
    *,
    resources: Sequence[Resource] | None = None,
    predicates: Predicates | None = None,
    total_spend: float | None = None,
    ledger: PathLike | None = None,
    share: float = 1.0,
    policy: Policy | Choose | None = None,
) -> "Opening":
    """Put a model to work: `async with` gives a `World`, and plain `with` a `BlockingWorld`.

    Args:
        model: A model's file, or what `train` returned.
        config: The file that declares the resources; by default askworld.toml.
        resources: The resources themselves, in place of a config.
        predicates: Those that are not yes/no, as for `record`. The model knows them, but for a function `same`.
        total_spend: A hard cap on all spending together.
        ledger: A file that carries the sum spent over restarts. Processes on one machine can share it.
        share: This process's part of each declared rate limit and concurrency cap.
        policy: Takes the place of the model's own, and has no precision certified: a `Policy`, or a function from
            the environment's observation and action mask to an action.

    Raises:
        ModelError: The model cannot be read.
        ConfigError: The resources are declared wrongly, do not fit the model, or cannot start.
    """
    model = as_model(model) if policy is None else _with_policy(as_model(model), policy)
    declared = declared_resources(config, resources, predicates)
    model = _with_questions(model, questions_of(declared))
    needed = [
        replace(item, questions=model.catalog.questions) for item in declared if item.name in model.catalog.resources
    ]
    # Starting may be slow, so first check that they fit the model.
    Costs.declared(model.catalog, {item.name: Terms(item.scope, Cost(item.seconds, item.price)) for item in needed})
    return Opening(_opened(model, needed, total_spend, ledger, share))


@dataclass
class Opening:
    """What `open` returns."""

    _world: AbstractAsyncContextManager[World]

    async def __aenter__(self) -> World:
        return await self._world.__aenter__()

    async def __aexit__(self, *_: object) -> None:
        await self._world.__aexit__(None, None, None)

    def __enter__(self) -> BlockingWorld:
        self._blocking = self.blocking()
        return self._blocking

    def __exit__(self, *_: object) -> None:
        self._blocking.close()

    def blocking(self) -> BlockingWorld:
        """A blocking world that stays open until its `close`, for use across a notebook's cells."""
        return BlockingWorld(self._world)


@asynccontextmanager
async def _opened(
    model: Model, resources: Sequence[Resource], total_spend: float | None, ledger: PathLike | None, share: float
) -> AsyncIterator[World]:
    with open_account(spending_cap("total_spend", total_spend), ledger) as account:
        async with open_clients(resources, account, share) as clients:
            terms = {resource.name: resource.terms() for resource in resources}
            for name in model.expected.graded:
                clients[name].runner.source.expect_graded_scores()
            steering = Steering(model, terms)
            numbers = {poll: number for number, poll in enumerate(model.catalog.polls)}

            def in_range(name: str, predicate: str | None, scores: Scores) -> bool:
                number, ranges = numbers[Poll(name, predicate)], model.expected.ranges
                return ranges.features(number, scores) is not None and ranges.proposals(number, scores) is not None

            for name, client in clients.items():
                client.memory.watch(steering.monitor, partial(in_range, name))
            engine = Engine(
                model.catalog, model.costs(terms), model.policy, clients, model.expected.ranges, steering.monitor
            )
            if changed := model.catalog.edited_resources(terms):
                log.warning("changed since recording, so no precision is certified: %s", listed(changed))
            try:
                with short_collections():
                    yield World(model, engine, steering)
            finally:
                engine.close()


def declared_resources(
    config: PathLike | None, resources: Sequence[Resource] | None, predicates: Predicates | None = None
) -> list[Resource]:
    """The resources of a config, or those given, checked and ready to start. All have the same `questions`."""
    found = _resources(config, resources)
    questions = questions_of(found) | as_questions(predicates or {})
    return [replace(resource, questions=questions) for resource in found]


def questions_of(resources: Sequence[Resource]) -> dict[str, Question]:
    return {name: question for resource in resources for name, question in resource.questions.items()}


def _with_questions(model: Model, declared: Mapping[str, Question]) -> Model:
    """The model, with the functions that its file cannot hold. What is declared must be what it was trained on."""
    catalog = model.catalog
    known = {*catalog.predicates, *(feature.predicate for feature in catalog.features)}
    questions = with_functions(catalog.questions, {name: each for name, each in declared.items() if name in known})
    for name, question in questions.items():
        if name not in catalog.questions or not question.asks_as(catalog.questions[name]):
            raise ConfigError(
                f"predicate {name!r} took other answers when the model was trained; record and train again"
            )
    return model.with_questions(questions) if any(callable(each.same) for each in questions.values()) else model


def _resources(config: PathLike | None, resources: Sequence[Resource] | None) -> list[Resource]:
    if resources is None:
        return read_config(config or DEFAULT_CONFIG)
    if config is not None:
        raise ConfigError("give either config or resources, not both")
    if strays := [resource for resource in resources if not isinstance(resource, Resource)]:
        raise ConfigError(f"resources must be a list of askworld.Resource, not of {type(strays[0]).__name__}")
    names = [resource.name for resource in resources]
    if repeats := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"more than one resource is named {repeats[0]!r}")
    return [as_resource(resource) for resource in resources]


def _with_policy(model: Model, policy: Policy | Choose) -> Model:
    """The model's held-out episodes ran under its own policy, and certify no other."""
    if not isinstance(policy, Policy):
        if not callable(policy):
            raise ConfigError(f"policy must be a Policy or a function, not a {type(policy).__name__}")
        policy = CallablePolicy(policy, Observer(model.catalog), model.policy.integrator)
    return replace(model, policy=policy, held_out=HeldOutEpisodes.measure([]))
