"""The `http` kind: any JSON API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from askworld.core.errors import ConfigError
from askworld.core.resource import Opinion, Priced, Request, Resource
from askworld.plugins.remote.json_replies import ReplyForm
from askworld.plugins.remote.prices import ReplyPrices, priced
from askworld.plugins.remote.responses import HttpResponse
from askworld.plugins.remote.secrets import mask_names
from askworld.plugins.remote.templates import PLACEHOLDER, JsonTemplate, Template, check_placeholders, map_leaves
from askworld.plugins.remote.urls import without_server
from askworld.plugins.remote.values import ScoreReader
from askworld.plugins.remote.web import WebSource


@dataclass(kw_only=True, eq=False, repr=False)
class Http(WebSource):
    """Calls a JSON API, and picks scores out of the response. It also takes the keys of `WebSource`, such as `url`.

    Args:
        score: A JMESPath to the score, or a table of them: by signal, by predicate, or by both.
        body: A table, a list or JSON text to send. Every string in it is a template.
        method: By default POST if there is a body, else GET.
        values: The number for each text that may come as a score.
        no_opinion: The statuses and texts that mean no opinion.
        miss_if: A JMESPath that is true of a reply which means no opinion.
        error_if: A JMESPath that is true of a reply which is an error. It replaces the built-in signs of one.
        optional_keys: The keys that the API leaves out when it has nothing to put there.
        miss_price: What a miss or an error costs, where the API bills by the hit.
        billed: A JMESPath to the amount that the reply says was billed, in the unit of `price`.
    """

    score: str | dict[str, str | dict[str, str]]
    body: dict[str, Any] | list[Any] | str | None = None
    method: Literal["GET", "POST", "PUT"] | None = None
    values: dict[str, float] = field(default_factory=dict)
    no_opinion: list[int | str] = field(default_factory=list)
    miss_if: str | None = None
    error_if: str | None = None
    optional_keys: list[str] = field(default_factory=list)
    miss_price: float | None = None
    billed: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if strays := [status for status in self.no_opinion if isinstance(status, int) and not 200 <= status < 600]:
            raise ConfigError(f"key 'no_opinion': {strays[0]} is not an HTTP status")
        if isinstance(self.body, str):
            try:
                self.body = msgspec.json.decode(self.body, type=dict[str, Any] | list[Any])
            except msgspec.DecodeError as error:
                raise ConfigError(f"key 'body': {error}; placeholders go inside its strings") from None

    def prepare(self, resource: Resource) -> None:
        if not self.score:
            raise ConfigError("key 'score' is empty; give a JMESPath to the score")
        tables = isinstance(self.score, dict) and any(isinstance(path, dict) for path in self.score.values())
        if tables and resource.scope == "predicate":
            raise ConfigError("key 'score': a table of signals for each predicate needs scope 'instance'")
        self._form = ReplyForm(self.score, self.miss_if, self.error_if, self.optional_keys)
        self._prices = ReplyPrices(self.miss_price, self.billed)
        silent = {text: None for text in self.no_opinion if isinstance(text, str)}
        self._reader = ScoreReader({**self.values, **silent}, self._secrets, resource.scope)
        self._body = JsonTemplate(self.body, self._secrets.expand)
        for name, value in self.body.items() if isinstance(self.body, dict) else ():
            self._secrets.add_named(name, str(value))
        self._method = self.method or ("GET" if self.body is None else "POST")
        self.add_header("Accept", "application/json, */*;q=0.1")
        if self.body is not None:
            self.add_header("Content-Type", "application/json")
        templates: list[Template | JsonTemplate] = [self._url, self._body, *self._headers.values()]
        check_placeholders({name for template in templates for name in template.names}, resource)

    async def poll(self, request: Request) -> Opinion | Priced:
        body = None if self.body is None else msgspec.json.encode(self._body.render(request))
        reply = await self.call(request, self._method, body)
        return priced(reply, lambda: self._opinion_in(reply, request), self._prices.of)

    def _opinion_in(self, reply: HttpResponse, request: Request) -> Opinion:
        if reply.status in self.no_opinion or reply.status == 204:
            return None
        if reply.status == 404:
            failure = reply.failure("if that means no opinion, set no_opinion = [404]")
            failure.maybe_miss = True
            raise failure
        if not reply.ok:
            raise reply.failure()
        return self._reader.document(self._form.found_in(reply, request.instance))

    def scoring_settings(self) -> Mapping[str, object]:
        # The keys that describe misses and errors are left out, so that declaring them voids no model.
        return {
            "url": without_server(self.url),
            # A header without a placeholder holds credentials or contact details, which do not affect scores.
            "headers": {name: mask_names(text) for name, text in self.headers.items() if PLACEHOLDER.search(text)},
            "body": map_leaves(msgspec.to_builtins(self.body), str, mask_names),
            "score": self.score,
            "values": self.values,
            "no_opinion": sorted(map(str, self.no_opinion)),
        }
