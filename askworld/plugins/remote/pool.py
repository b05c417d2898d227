"""The one bounded pool of connections that all web resources on an event loop share."""

import asyncio
from types import SimpleNamespace

import aiohttp

from askworld.core.departure import depart
from askworld.core.errors import PollError

MAX_CONNECTIONS = 512
# A resource's default `max_concurrency`. It is half the pool, so that one hung server cannot fill it.
CONNECTIONS_PER_RESOURCE = 256

_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, list[object]]] = {}


def acquire(user: object) -> None:
    """Keep the running loop's pool open until `user` releases it."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        opened = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS),
            cookie_jar=aiohttp.DummyCookieJar(),  # one resource's cookies must not reach another
            middlewares=(_send_once,),
            trace_configs=[_departures()],
        )
        _pools[loop] = opened, []
    _pools[loop][1].append(user)


async def release(user: object) -> None:
    loop = asyncio.get_running_loop()
    if loop in _pools and user in (users := _pools[loop][1]):
        users.remove(user)
        if not users:
            await _pools.pop(loop)[0].close()


def session() -> aiohttp.ClientSession:
    return _pools[asyncio.get_running_loop()][0]


def _departures() -> aiohttp.TraceConfig:
    """A request leaves with its headers, unless it has a body: aiohttp then holds them back until that is written."""

    async def headers_sent(_: object, trace: SimpleNamespace, __: object) -> None:
        if not trace.trace_request_ctx["has_body"]:
            depart()

    async def body_sent(*_: object) -> None:
        depart()

    config = aiohttp.TraceConfig()
    config.on_request_headers_sent.append(headers_sent)
    config.on_request_chunk_sent.append(body_sent)
    return config


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp silently repeats a GET whose connection drops. Every call must be charged, so fail before it can."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise connection_failure(error) from None


def connection_failure(error: Exception) -> PollError:
    """An error in our own words, since aiohttp's can quote a URL or a response that holds a key.

    A call that never left costs nothing.
    """
    if isinstance(error, aiohttp.ClientSSLError):
        return PollError("the server's TLS handshake or certificate was refused", price=0.0)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return PollError("cannot resolve the server's name", retry=True, price=0.0)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return PollError("cannot connect to the server", retry=True, price=0.0)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return PollError(f"the proxy refused to connect, with status {error.status}", retry=True, price=0.0)
    return PollError(f"the connection broke ({type(error).__name__})", retry=True)
