"""The `http` kind: any JSON API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import msgspec

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Opinion, Opinions, Priced, Request, Resource
from askworld.plugins.remote.complaints import check_is_value
from askworld.plugins.remote.json_batches import JsonBatch, only_one, or_failure
from askworld.plugins.remote.json_replies import ReplyForm
from askworld.plugins.remote.prices import ReplyPrices, is_miss, priced
from askworld.plugins.remote.proposals import Categories, ProposalReader, value_settings
from askworld.plugins.remote.responses import HttpResponse
from askworld.plugins.remote.secrets import mask_names
from askworld.plugins.remote.templates import PLACEHOLDER, JsonTemplate, check_placeholders, map_leaves
from askworld.plugins.remote.urls import without_server
from askworld.plugins.remote.values import ScoreReader
from askworld.plugins.remote.web import WebSource


@dataclass(kw_only=True, eq=False, repr=False)
class Http(WebSource):
    """Calls a JSON API, and picks scores or values out of the reply. It also takes the keys of `WebSource`.

    Args:
        score: A JMESPath to the score, or a table of them: by signal, by predicate, or by both. About a choice or an
            open value it leads to the value, a list of values, or an object with a confidence for each choice.
        confidence: A JMESPath to the value's confidence, or to a list of them. With scope `instance` it may lead to
            an object of those by predicate, or be a table of paths.
        categories: Text about a yes/no predicate is a category whose meaning training learns. Or a list of predicates.
        body: A table, a list or JSON text to send. Every string in it is a template.
        method: By default POST if there is a body, else GET.
        values: The number for each text that may come as a score.
        no_opinion: The statuses and texts that mean no opinion.
        miss_if: A JMESPath that is true of a reply which means no opinion.
        error_if: A JMESPath that is true of a reply which is an error. It replaces the built-in signs of one.
        optional_keys: The keys that the API leaves out when it has nothing to put there.
        miss_price: What a miss or an error costs, where the API bills by the hit.
        billed: A JMESPath to the amount that the reply says was billed, in the unit of `price`.
        item: With a `batch_size`, the template of one request. The list of them goes where `{items}` stands.
        results: A JMESPath to the list of their results, each of which is read like a reply of its own.
        result_key: A JMESPath to the instance that a result is about, or to its `index`, if they come in any order.
    """

    score: str | dict[str, str | dict[str, str]]
    confidence: str | dict[str, str] | None = None
    categories: Categories = False
    body: dict[str, Any] | list[Any] | str | None = None
    method: Literal["GET", "POST", "PUT"] | None = None
    values: dict[str, float] = field(default_factory=dict)
    no_opinion: list[int | str] = field(default_factory=list)
    miss_if: str | None = None
    error_if: str | None = None
    optional_keys: list[str] = field(default_factory=list)
    miss_price: float | None = None
    billed: str | None = None
    item: dict[str, Any] | list[Any] | str | None = None
    results: str = "@"
    result_key: str | None = None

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
        silent = [text for text in self.no_opinion if isinstance(text, str)]
        check = partial(check_is_value, secrets=self._secrets, by_words=self.error_if is None)
        self._proposals = ProposalReader(resource, self.categories, silent, check)
        self._check_value_paths(resource)
        self._form = ReplyForm(self.score, self.confidence, self.miss_if, self.error_if, self.optional_keys)
        self._prices = ReplyPrices(self.miss_price, self.billed)
        self._reader = ScoreReader(self.values | dict.fromkeys(silent), self._secrets, resource.scope, self._proposals)
        self._body = JsonTemplate(self.body, self._secrets.expand)
        for name, value in self.body.items() if isinstance(self.body, dict) else ():
            self._secrets.add_named(name, str(value))
        self._batch = self._batch_form(resource)
        has_body = self.body is not None if self._batch is None else self._batch.has_body
        self._method = self.method or ("POST" if has_body else "GET")
        self.add_header("Accept", "application/json, */*;q=0.1")
        if has_body:
            self.add_header("Content-Type", "application/json")
        check_placeholders(self.reads(), resource)

    def reads(self) -> set[str]:
        return self.outer_names() | self._body.names if self._batch is None else self._batch.item.names

    def reports_prices(self) -> bool:
        return self.miss_price is not None or self.billed is not None

    def _check_value_paths(self, resource: Resource) -> None:
        if resource.scope == "instance":
            return
        if isinstance(self.confidence, dict):
            raise ConfigError("key 'confidence': a path for each predicate needs scope 'instance'")
        names = self.score if isinstance(self.score, dict) else ()
        if any(name in resource.questions and resource.serves(name) for name in names):
            raise ConfigError("key 'score': a path for each predicate needs scope 'instance'")

    def _batch_form(self, resource: Resource) -> JsonBatch | None:
        if resource.batch_size == 1 and self.item is None:
            return None
        item = JsonTemplate(self.item or "{instance}", self._secrets.expand)
        body = None if self.body is None else self._body
        return JsonBatch(item, body, self.outer_names(), self.results, self.result_key)

    async def poll(self, request: Request) -> Opinion | Priced:
        if self._batch is not None:  # a batch of one
            return only_one(await self.poll_many([request]))
        body = None if self.body is None else msgspec.json.encode(self._body.render(request))
        reply = await self.call(request, self._method, body)
        return self._read_reply(reply, request)

    async def poll_many(self, requests: Sequence[Request]) -> Opinions | Priced:
        assert self._batch is not None
        found: list[Any] = [or_failure(partial(self._batch.item_for, request)) for request in requests]
        places = [place for place, item in enumerate(found) if not isinstance(item, PollError)]
        if not places:
            return found
        sent, items = [requests[place] for place in places], [found[place] for place in places]
        outer, body = self._batch.call_for(items)
        reply = await self.call(outer, self._method, body)
        if reply.ok and reply.status != 204:
            explain = partial(self._form.raise_if_error, reply)
            replies = or_failure(partial(self._batch.replies_in, reply, sent, items, explain))
        else:
            replies = [reply] * len(sent) if reply.status in (204, *self.no_opinion) else reply.failure()
        billed = self._prices.billed(reply)
        if isinstance(replies, PollError):
            if replies.price is None and (price := self._prices.of(reply, replies)) is not None:
                replies.price = price * len(sent) if billed is None else billed
            raise replies
        results = [or_failure(partial(self._read_reply, *each)) for each in zip(replies, sent, strict=True)]
        if reply.ok and reply.status != 204 and self.results != "@":
            results = self._heeding_errors(reply, results)
        for place, result in zip(places, results, strict=True):
            found[place] = result
        return found if billed is None else Priced(found, billed)

    def _heeding_errors(self, reply: HttpResponse, results: list[Any]) -> list[Any]:
        """An error beside the results accounts for those that are missing. If none is, it may be about any of them."""
        lacking = [is_miss(result) or isinstance(result, PollError) for result in results]
        if (failure := self._form.error_around(reply, empty=all(lacking))) is None:
            return results
        if failure.price is None:
            failure.price = self._prices.of(reply, failure)
        return [
            failure if lacks or not any(lacking) else result for result, lacks in zip(results, lacking, strict=True)
        ]

    def _read_reply(self, reply: HttpResponse, request: Request) -> Opinion | Priced:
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
        found = self._form.found_in(reply, request, self._proposals)
        return self._reader.document(found, request.predicate)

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
            **value_settings(confidence=self.confidence, categories=self.categories),
        } | ({} if self.item is None else {"item": map_leaves(msgspec.to_builtins(self.item), str, mask_names)})
