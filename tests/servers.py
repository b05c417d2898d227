"""A real HTTP server on loopback, and resources declared the way that users declare them."""

import inspect
import json
import socket
from contextlib import AsyncExitStack
from typing import NamedTuple

import pytest
from aiohttp import web

from askworld.core.resource import Request
from askworld.registry.config import read_config

# To end a resource's settings with.
DECLARED = '\n[predicates.industry]\nanswers = ["Retail", "Software"]\n[predicates.ceo]\nanswers = "any"\n'


class Seen(NamedTuple):
    method: str
    target: str  # as it came over the wire
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """Answers with `reply`: a JSON value, or a function from the request to a response or a JSON value."""

    def __init__(self):
        self.reply, self.seen, self.url = {}, [], ""

    async def handle(self, request):
        self.seen.append(
            Seen(request.method, request.raw_path, dict(request.query), request.headers, await request.read())
        )
        reply = self.reply(request) if callable(self.reply) else self.reply
        reply = await reply if inspect.isawaitable(reply) else reply
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)


@pytest.fixture
async def server():
    served = Server()
    runner = web.ServerRunner(web.Server(served.handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    served.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield served
    await runner.cleanup()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def declare(folder, kind, settings):
    """The resource that these TOML lines declare."""
    path = folder / "askworld.toml"
    path.write_text(f'[resources.remote]\nkind = "{kind}"\nseconds = 0.1\nprice = 2\n{settings}', encoding="utf-8")
    return read_config(path)[0]


@pytest.fixture
async def connect(tmp_path):
    """Start a declared resource, and give a function that polls it."""
    async with AsyncExitStack() as stack:

        async def start(kind, settings):
            resource = declare(tmp_path, kind, settings)
            stack.push_async_callback(resource.source.stop)
            await resource.source.start(resource)

            async def poll(instance="Paris", predicate="city", **fields):
                about = predicate if resource.scope == "predicate" else None
                opinion = resource.source.poll(Request(about, instance, fields))
                return await opinion if inspect.isawaitable(opinion) else opinion

            poll.resource = resource
            return poll

        yield start
