import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs import Probe, resource, world_of

FORKING = """
import asyncio, os, signal, sys, time
from askworld import QueryError
from tests.rigs import resource, world_of

def opening():
    return world_of(resource(lambda *_: time.sleep(0.02) or 1), ledger=sys.argv[1])

def check(answer, spent):
    assert (os.wait()[1], answer.verdict, spent) == (0, "yes", 2) and answer.seconds < 3

def blocking():
    with opening() as world:
        world.ask("good", "x")
        if not os.fork():
            signal.alarm(20)
            for ask in lambda: world.ask("good", "y"), lambda: list(world.ask_many([("good", "y")])):
                try:
                    ask()
                except QueryError as error:
                    print(error)
            with opening() as own:
                assert own.spent == 1
            return
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        check(world.ask("good", "z"), world.spent)

async def awaited():
    async with opening() as world:
        await world.ask("good", "x")
        if not os.fork():
            signal.alarm(20)
            for ask in world.ask("good", "y"), anext(world.ask_many([("good", "y")])):
                try:
                    await ask
                except QueryError as error:
                    print(error)
            sys.exit()
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        check(await world.ask("good", "z"), world.spent)
"""


@pytest.mark.skipif(not hasattr(os, "waitid"), reason="needs fork and waitid")
@pytest.mark.parametrize("call", ["blocking()", "asyncio.run(awaited())"])
def test_a_forked_child_fails_at_once_and_its_exit_leaves_the_parent_working(tmp_path, call):
    command = [sys.executable, "-c", FORKING + call, tmp_path / "ledger"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stdout.count("before a fork")) == (0, 2), done.stderr


def test_closed_worlds_are_freed_while_another_is_open():
    def objects_after(worlds):
        for _ in range(worlds):
            with world_of(resource(Probe(seconds=0))) as world:
                world.ask("good", "x")
        gc.collect()
        return gc.get_freeze_count() + len(gc.get_objects())

    with world_of(resource(Probe())):
        before = objects_after(3)
        assert objects_after(30) - before < 500
        assert gc.get_freeze_count()


def test_a_label_never_reaches_a_source():
    seen = []

    async def spy(predicate, instance, fields):
        seen.append(dict(fields))

    query, fields = {"predicate": "good", "instance": "x"}, {"note": "a", " Label ": True, "SPLIT": "test"}
    with world_of(resource(spy)) as world:
        for item in query | fields, query | {"fields": fields}, ("good", "x", fields):
            list(world.ask_many([item]))
        world.ask("good", "x", fields=fields)
    assert seen == [{"note": "a"}] * 4
