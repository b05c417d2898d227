"""The base of the kinds that speak HTTP: one request for each poll, and a bounded response."""

import json
import math
import re
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Request, Resource, Source
from askworld.plugins.remote import pool
from askworld.plugins.remote.complaints import ACCOUNT, may_pass, plain_words, tells_of_outage
from askworld.plugins.remote.secrets import Secrets
from askworld.plugins.remote.urls import header_template, url_template

RETRY_STATUSES = {408, 425, 429, *range(500, 600)} - {501, 505}
REFUSAL_STATUSES = {400, 404, 410, 413, 414, 422, 431, 451}  # about one request's content
UNFINISHED = {202: "the answer is not ready", 206: "the answer is partial"}
RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]+)s"')  # Google's RetryInfo


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300 and self.status not in UNFINISHED

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise PollError("the response is not JSON") from None

    def failure(self, detail: str = "") -> PollError:
        """The error for this status. It leaves out the body, in which servers echo keys."""
        if 300 <= self.status < 400:
            detail = "redirects are not followed, so give the final URL"
        detail = UNFINISHED.get(self.status, detail)
        message = f"HTTP {self.status} {responses.get(self.status, '')}".strip() + (f": {detail}" if detail else "")
        if self.status in UNFINISHED:  # a Retry-After here is about this one answer, and must hold up no other
            return PollError(message, retry=True)
        wait = self._asked_wait()
        if self.status in RETRY_STATUSES or (self.status == 403 and wait is not None):
            return PollError(message, retry=True, retry_after=wait)
        # Some services answer a bad key or an empty account with a 400.
        of_account = self.status == 400 and ACCOUNT.search(plain_words(self.body[:2000].decode(errors="replace")))
        return PollError(message, refused_request=self.status in REFUSAL_STATUSES and not of_account)

    def reported_failure(self, message: str, words: str, status: int | None = None) -> PollError:
        """The error for a failure that came with status 200, from the service's own words and status for it."""
        if may_pass(words) or (status in RETRY_STATUSES and not ACCOUNT.search(words)):
            return PollError(message, retry=True, retry_after=self._asked_wait())
        return PollError(message, refused_request=status in REFUSAL_STATUSES and not tells_of_outage(words))

    def _asked_wait(self) -> float | None:
        if (milliseconds := _seconds_to_wait(self.headers.get("Retry-After-Ms", ""))) is not None:
            return milliseconds / 1000
        in_body = RETRY_DELAY.search(self.body)
        return _seconds_to_wait(self.headers.get("Retry-After", in_body[1].decode() if in_body else ""))


@dataclass(kw_only=True, eq=False, repr=False)
class WebSource(Source):
    """The base of `Http`, `Sparql` and `LanguageModel`.

    Args:
        url: A template of `{instance}`, `{predicate}`, `{any field}` and `${ENVIRONMENT_VARIABLE}`.
        headers: A template for each header.
        timeout: Seconds for one call.
        max_bytes: The largest response, once decompressed.
    """

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    timeout: float = 60.0
    max_bytes: int = 1 << 20

    outlives_cancel = True

    def __post_init__(self) -> None:
        for key in "timeout", "max_bytes":
            if not 0 < getattr(self, key) < math.inf:
                raise ConfigError(f"key {key!r} must be above zero and finite, not {getattr(self, key)!r}")

    def defaults(self) -> Mapping[str, Any]:
        return {"max_concurrency": pool.CONNECTIONS_PER_RESOURCE}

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
        if (server.user or server.password) and "Authorization" in self._headers:
            raise ConfigError("give credentials in the URL or in the Authorization header, not both")
        self._timeout = aiohttp.ClientTimeout(total=self.timeout, ceil_threshold=math.inf)
        self._proxy = _proxy_for(server)
        pool.acquire(self)

    async def stop(self) -> None:
        await pool.release(self)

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
            ) as response:
                return HttpResponse(response.status, response.headers, await self._read(response))
        except TimeoutError:
            raise PollError(f"no response in {self.timeout:g} s", retry=True) from None
        except aiohttp.ClientError as error:
            raise pool.connection_failure(error) from None

    def endpoint_failure(self, reply: HttpResponse, detail: str = "") -> PollError:
        """The error for a status, where the URL names a service and no instance. A 404 then fails every request."""
        failure = reply.failure(detail)
        failure.refused_request &= reply.status not in (404, 410) or bool(self._url.names)
        return failure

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


def _seconds_to_wait(retry_after: str) -> float | None:
    """Read a Retry-After header, which is a number of seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
