"""The base of the kinds that speak HTTP: one request for each poll, and a bounded response."""

import math
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Request, Resource, Source
from askworld.plugins.remote import pool
from askworld.plugins.remote.responses import HttpResponse
from askworld.plugins.remote.secrets import Secrets
from askworld.plugins.remote.urls import header_template, url_template
from askworld.plugins.remote.user_agent import WIKIDATA, WIKIDATA_CONCURRENCY, user_agent

CONNECTING = 0.95  # of the timeout, so that a call which never connected is told from one that got no response


@dataclass(kw_only=True, eq=False, repr=False)
class WebSource(Source):
    """The base of `Http`, `Sparql` and `LanguageModel`.

    Args:
        url: A template of `{instance}`, `{predicate}`, `{any field}` and `${ENVIRONMENT_VARIABLE}`.
        headers: A template for each header.
        timeout: Seconds for one call.
        max_bytes: The largest response, once decompressed.
        contact: Your email address or URL, for the User-Agent. By default the variable `ASKWORLD_CONTACT`.
    """

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    timeout: float = 60.0
    max_bytes: int = 1 << 20
    contact: str | None = None

    outlives_cancel = True
    tells_departure = True

    def __post_init__(self) -> None:
        for key in "timeout", "max_bytes":
            if not 0 < getattr(self, key) < math.inf:
                raise ConfigError(f"key {key!r} must be above zero and finite, not {getattr(self, key)!r}")

    def defaults(self) -> Mapping[str, Any]:
        return {"max_concurrency": WIKIDATA_CONCURRENCY if WIKIDATA.match(self.url) else pool.CONNECTIONS_PER_RESOURCE}

    def prepare(self, resource: Resource) -> None:
        """Compile and check the kind's own templates."""

    async def start(self, resource: Resource) -> None:
        self._secrets = Secrets()
        self._url = url_template(self.url, self._secrets)
        self._headers = CIMultiDict(
            (name, header_template(name, text, self._secrets)) for name, text in self.headers.items()
        )
        self.prepare(resource)
        server = URL(str(self._url.parts[0]))
        if "User-Agent" not in self._headers:
            self.add_header("User-Agent", user_agent(str(server), self.contact))
        for name, text in (*self.headers.items(), *parse_qsl(self.url.partition("?")[2])):
            self._secrets.add_named(name, text)
        if (server.user or server.password) and "Authorization" in self._headers:
            raise ConfigError("give credentials in the URL or in the Authorization header, not both")
        self._timeout = aiohttp.ClientTimeout(
            total=self.timeout, connect=CONNECTING * self.timeout, ceil_threshold=math.inf
        )
        self._proxy = _proxy_for(server)
        pool.acquire(self)

    async def stop(self) -> None:
        await pool.release(self)

    def outer_names(self) -> set[str]:
        """The placeholders of the URL and the headers."""
        return self._url.names.union(*(header.names for header in self._headers.values()))

    def add_header(self, name: str, text: str) -> None:
        """Send a header, unless the user has set it."""
        if name not in self._headers:
            self._headers[name] = header_template(name, text, self._secrets)

    async def call(self, request: Request, method: str, body: bytes | None) -> HttpResponse:
        """Make exactly one request. A redirect would be a second, uncharged one, and could carry a key elsewhere."""
        try:
            async with pool.session().request(
                method,
                URL(self._url.render(request), encoded=True),
                headers={name: template.render(request) for name, template in self._headers.items()},
                data=body,
                allow_redirects=False,
                timeout=self._timeout,
                proxy=self._proxy,
                trace_request_ctx={"has_body": bool(body)},
            ) as response:
                return HttpResponse(response.status, response.headers, await self._read(response), self._secrets)
        except aiohttp.ClientError as error:
            raise pool.connection_failure(error) from None
        except TimeoutError:
            raise PollError(f"no response in {self.timeout:g} s", retry=True) from None

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        while chunk := await response.content.readany():
            body += chunk
            if len(body) > self.max_bytes:
                response.close()
                if response.status >= 300:
                    return b""  # the status and its Retry-After still count
                raise PollError(f"the response is larger than max_bytes ({self.max_bytes:,})", refused_request=True)
        return bytes(body)


def _proxy_for(url: URL) -> str | None:
    """Looked up once, because aiohttp's `trust_env` takes two trips to a thread for every request."""
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
