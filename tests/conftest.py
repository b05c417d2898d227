from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import pytest
from hypothesis import settings

from askworld.cli import main
from askworld.runtime.clock import running_clock
from tests.ray_cluster import two_workers

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def throttle_on_the_loops_clock():
    """asyncio-throttle reads the system's clock, which a test's virtual one would leave behind."""
    with patch("asyncio_throttle.throttler.time", SimpleNamespace(monotonic=lambda: running_clock()())):
        yield


@pytest.fixture(autouse=True)
def own_quotas(tmp_path_factory, monkeypatch, request):
    """No test counts its calls with another's, or in the folder that it was run from."""
    folder = tmp_path_factory.getbasetemp() / "state" / str(abs(hash(request.node.nodeid)))
    monkeypatch.setenv("ASKWORLD_STATE", str(folder))


@pytest.fixture
def cli(capsys):
    """Run `askworld ARGUMENTS` in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def ray_address():
    """A Ray cluster of two workers."""
    with two_workers() as address:
        yield address
