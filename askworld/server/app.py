"""The routes."""

import asyncio
import hmac
from typing import Any

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from askworld.core.errors import QueryError
from askworld.core.query import Budget
from askworld.server.metrics import Metrics
from askworld.server.schema import MAX_REQUEST_BYTES, REFUSALS, Ask, Health, Refusal, openapi
from askworld.server.settings import Settings
from askworld.world import World

BODY_SECONDS = 10.0
REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

_decode = msgspec.json.Decoder(Ask).decode


def make_app(world: World, settings: Settings) -> web.Application:
    routes = Routes(world, settings)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/ask", routes.ask)
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get("/openapi.json", routes.openapi)
    return app


class Routes:
    def __init__(self, world: World, settings: Settings) -> None:
        self._world, self._settings = world, settings
        self._defaults = {name: value for name, value in settings.budget.items() if value is not None}
        self._ceiling = Budget.of(**settings.budget)
        self._running = 0
        self._metrics = Metrics(world, lambda: self._running)

    async def ask(self, request: web.Request) -> web.Response:
        if status := self._barred(request):
            return self._refuse(status)
        try:
            ask = _decode(await _body(request))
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
        return _json(Health("ok", [] if self._barred(request) else self._world.failing))

    async def metrics(self, request: web.Request) -> web.Response:
        if status := self._barred(request):
            return self._refuse(status)
        return web.Response(body=self._metrics.text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def openapi(self, request: web.Request) -> web.Response:
        if status := self._barred(request):
            return self._refuse(status)
        return _json(openapi(self._world.model.catalog.predicates, needs_token=bool(self._settings.token)))

    async def _answer(self, ask: Ask, budget: dict[str, Any]) -> web.Response:
        self._running += 1
        try:
            answer = await self._world.ask(ask.predicate, ask.instance, fields=ask.fields, **budget)
        except QueryError as error:
            return self._refuse(400, str(error))
        finally:
            self._running -= 1
        self._metrics.count(answer)
        return _json(answer)

    def _budget(self, ask: Ask) -> dict[str, Any]:
        budget = self._defaults | ask.budget()
        asked, most = Budget.of(**budget), self._ceiling
        return budget | {
            "deadline": min(asked.deadline, most.deadline),
            "max_spend": min(asked.max_spend, most.max_spend),
        }

    def _barred(self, request: web.Request) -> int | None:
        """The status to refuse the sender with, if any."""
        if not self._settings.token:
            # Loopback keeps other machines out, but not a web page in this machine's browser.
            return 403 if "Origin" in request.headers else None
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given, expected = (text.encode(errors="surrogateescape") for text in (token, self._settings.token))
        return None if scheme.lower() == "bearer" and hmac.compare_digest(given, expected) else 401

    def _refuse(self, status: int, problem: str | None = None) -> web.Response:
        self._metrics.refusals(status).inc()
        response = _json(Refusal(problem or REFUSALS[status]), status)
        response.headers.update(REFUSAL_HEADERS.get(status, {}))
        return response


async def _body(request: web.Request) -> bytes:
    if request.content.is_eof():  # it has all arrived, as is usual, and a timer would be wasted
        return await request.read()
    async with asyncio.timeout(BODY_SECONDS):
        return await request.read()


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
