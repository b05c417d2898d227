"""The server's settings, its start and stop, and its routes."""

import asyncio
import hmac
import ipaddress
import signal
import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, closing, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from askworld.certify.monitor import advice
from askworld.core.errors import ConfigError, QueryError
from askworld.core.query import Budget
from askworld.server.metrics import ServerMetrics
from askworld.server.schema import MAX_REQUEST_BYTES, REFUSALS, Ask, Health, Refusal, openapi
from askworld.world import World

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop  # serves a quarter more requests a second

TOKEN_VARIABLE = "ASKWORLD_TOKEN"
BODY_SECONDS = 10.0
LIMITS = ("deadline", "max_spend", "mean_spend", "concurrency")  # a request may only lower these
REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

_decode = msgspec.json.Decoder(Ask).decode


@dataclass(frozen=True)
class ServerSettings:
    """Where to listen, whom to let in, how many queries to run at once, and their default budget."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str = field(default="", repr=False)
    max_queries: int = 256
    budget: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Budget.of(**self.budget)
        if not (self.token or _is_loopback(self.host)):
            raise ConfigError(f"anyone who can reach {self.host!r} could spend your money; set {TOKEN_VARIABLE} first")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def run_server(opening: AbstractAsyncContextManager[World], settings: ServerSettings) -> None:
    """Serve until SIGTERM or Ctrl-C. Queries in progress are then answered before the resources are stopped."""
    # Unlike `asyncio.run`, this does not wait at the end for a poll that ignores every cancel.
    with closing(new_event_loop()) as loop:
        loop.run_until_complete(_serve(opening, settings))


async def _serve(opening: AbstractAsyncContextManager[World], settings: ServerSettings) -> None:
    async with opening as world:
        stopping = asyncio.Event()
        for number in signal.SIGTERM, signal.SIGINT:
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        runner = web.AppRunner(
            make_app(world, settings),
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,  # a client that hangs up stops the spending
            shutdown_timeout=Budget.of(**settings.budget).deadline + 1,
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            print(f"Serving on http://{host}:{runner.addresses[0][1]}", flush=True)
            await stopping.wait()
        finally:
            await runner.cleanup()


def make_app(world: World, settings: ServerSettings) -> web.Application:
    """The routes `/ask`, `/healthz`, `/metrics` and `/openapi.json`, over a world that the caller keeps open."""
    routes = Routes(world, settings)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/ask", routes.ask)
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get("/openapi.json", routes.openapi)
    return app


class Routes:
    """A handler for each route, with the counts that they share."""

    def __init__(self, world: World, settings: ServerSettings) -> None:
        self._world, self._settings = world, settings
        self._defaults = {name: value for name, value in settings.budget.items() if value is not None}
        self._max_budget = Budget.of(**settings.budget)
        self._running = 0
        self._metrics = ServerMetrics(world, lambda: self._running)

    async def ask(self, request: web.Request) -> web.Response:
        if status := self._auth_refusal(request):
            return self._refuse(status)
        try:
            ask = _decode(await _read_body(request))
            budget = self._budget(ask)
        except (msgspec.DecodeError, QueryError, UnicodeError, web.RequestPayloadError) as error:
            return self._refuse(400, str(error))
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(413)
        except TimeoutError:
            return self._refuse(408)
        if self._running >= self._settings.max_queries:
            return self._refuse(503)
        return await self._answer(ask, budget)

    async def health(self, request: web.Request) -> web.Response:
        if self._auth_refusal(request):
            return _json_response(Health("ok", []))
        changed = self._world.changed_resources
        return _json_response(Health("ok", self._world.failing, changed, advice(changed) if changed else None))

    async def metrics(self, request: web.Request) -> web.Response:
        if status := self._auth_refusal(request):
            return self._refuse(status)
        return web.Response(body=self._metrics.text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def openapi(self, request: web.Request) -> web.Response:
        if status := self._auth_refusal(request):
            return self._refuse(status)
        return _json_response(openapi(self._world.model.catalog.predicates, needs_token=bool(self._settings.token)))

    async def _answer(self, ask: Ask, budget: dict[str, Any]) -> web.Response:
        self._running += 1
        try:
            answer = await self._world.ask(ask.predicate, ask.instance, fields=ask.fields, **budget)
        except QueryError as error:
            return self._refuse(400, str(error))
        finally:
            self._running -= 1
        self._metrics.count(answer)
        return _json_response(answer)

    def _budget(self, ask: Ask) -> dict[str, Any]:
        budget = self._defaults | ask.budget()
        asked, most = Budget.of(**budget), self._max_budget
        return budget | {name: getattr(most, name) for name in LIMITS if getattr(asked, name) > getattr(most, name)}

    def _auth_refusal(self, request: web.Request) -> int | None:
        """The status 401 or 403 if the sender is not allowed in, else None."""
        if not self._settings.token:
            # A web page in a browser on this machine can reach loopback too. Its requests carry an Origin.
            return 403 if "Origin" in request.headers else None
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given, expected = (text.encode(errors="surrogateescape") for text in (token, self._settings.token))
        return None if scheme.lower() == "bearer" and hmac.compare_digest(given, expected) else 401

    def _refuse(self, status: int, problem: str | None = None) -> web.Response:
        self._metrics.refusals(status).inc()
        response = _json_response(Refusal(problem or REFUSALS[status]), status)
        response.headers.update(REFUSAL_HEADERS.get(status, {}))
        return response


async def _read_body(request: web.Request) -> bytes:
    if request.content.is_eof():  # it has all arrived, as is usual, and a timer would be wasted
        return await request.read()
    async with asyncio.timeout(BODY_SECONDS):
        return await request.read()


def _json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
