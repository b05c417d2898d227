"""Worlds around functions of a test's own, with a policy that needs no training."""

import asyncio
from functools import cache

import looptime
import numpy as np
import pytest

import askworld
from askworld.certify.expected import ExpectedResponses
from askworld.certify.held_out import HeldOutEpisodes
from askworld.core.catalog import Catalog, Feature, Poll
from askworld.core.costs import Costs
from askworld.plugins.function import as_resource
from tests.worlds import InOrder, noisy_world

virtual = pytest.mark.looptime(noop_cycles=0)

PREDICATES = ("good", "bad")


def resource(source, name="only", seconds=0.01, price=1, **options):
    return askworld.Resource(name, source, seconds=seconds, price=price, **options)


def model_of(*resources, policy=None):
    """A model that polls each resource once, about "good", and believes the sum of the scores."""
    terms = {item.name: as_resource(item).terms() for item in resources}
    polls = [Poll(item.name, "good" if item.scope == "predicate" else None) for item in resources]
    catalog = Catalog(PREDICATES, polls, [Feature(number, "good", "") for number in range(len(polls))], terms)
    latency = Costs.declared(catalog, terms).latency
    return askworld.Model(
        "test", catalog, latency, policy or InOrder(), HeldOutEpisodes.measure([]), ExpectedResponses.anything(catalog)
    )


def world_of(*resources, policy=None, **options):
    return askworld.open(model_of(*resources, policy=policy), resources=resources, **options)


class Probe(askworld.Source):
    """Takes `seconds`, then gives or raises `result`, and keeps count. Either may be a list, used up call by call."""

    def __init__(self, result=1.0, seconds=0.01):
        self.result, self.seconds = result, seconds
        self.asked, self.times = [], []
        self.running = self.most_running = self.cancelled = 0

    async def poll(self, request):
        result, seconds = (item.pop(0) if isinstance(item, list) else item for item in (self.result, self.seconds))
        self.asked.append(request.instance)
        self.times.append(now())
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        finally:
            self.running -= 1
        if isinstance(result, BaseException):
            raise result
        return result


def now():
    return asyncio.get_running_loop().time()


def together(world, count, **budget):
    return asyncio.gather(*(world.ask("good", f"i{number}", **budget) for number in range(count)))


def statuses(answer):
    return [poll.status for poll in answer.polls]


def most_in_any(period, times):
    times = np.sort(times)
    return int((np.searchsorted(times, times + period - 1e-9) - np.arange(len(times))).max())


def run_virtually(coroutine):
    """`asyncio.run` on a virtual clock, for property tests, which need a fresh loop for each example."""
    loop = looptime.patch_event_loop(asyncio.new_event_loop(), noop_cycles=0)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(coroutine)


SOURCES = """
import asyncio, pathlib

async def witness(predicate, instance, fields):
    if instance == "slow":
        pathlib.Path(__file__).with_name("began").touch()
        await asyncio.sleep(float(fields["seconds"]))
    if instance == "broken":
        raise KeyError("hunter2")
    return float(fields.get("score", 3))
"""


def write_project(folder):
    """A model file, and a config whose sources say yes unless the instance or its fields tell them otherwise."""
    _fan_out().save(folder / "model.askworld")
    (folder / "witnesses.py").write_text(SOURCES)
    table = '[resources.{}]\nkind = "function"\ntarget = "witnesses:witness"\nseconds = 0.01\nprice = {}\n'
    prices = {name: terms.cost.price for name, terms in _fan_out().catalog.resources.items()}
    (folder / "askworld.toml").write_text("".join(table.format(*item) for item in prices.items()))
    return folder


@cache
def _fan_out():
    return askworld.train(noisy_world(300), "fan-out")
