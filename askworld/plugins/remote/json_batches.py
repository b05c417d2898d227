"""Putting many requests into one call to a JSON API, and telling their results apart in its reply."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import msgspec

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Opinion, Opinions, Priced, Request
from askworld.plugins.remote.json_paths import JsonPath
from askworld.plugins.remote.responses import HttpResponse
from askworld.plugins.remote.templates import JsonTemplate, map_leaves

ITEMS = "items"
MARK = "\0items\0"  # stands for the list while the body's other text is rendered

Result = TypeVar("Result")


def or_failure(work: Callable[[], Result]) -> Result | PollError:
    """What `work` returns or fails with, so that one bad item spoils no other."""
    try:
        return work()
    except PollError as failure:
        return failure


def only_one(batch: Opinions | Priced) -> Opinion | Priced:
    """What `poll` gives, from a batch of one request."""
    opinions: Any = batch.opinion if isinstance(batch, Priced) else batch
    only: Opinion | Priced | Exception = opinions[0]
    if isinstance(only, Exception):
        raise only
    if isinstance(batch, Priced):
        return Priced(only.opinion if isinstance(only, Priced) else only, batch.price)
    return only


class JsonBatch:
    """The form of one batch endpoint. `body` is None to send the bare list, or no body if the URL has the items."""

    def __init__(
        self, item: JsonTemplate, body: JsonTemplate | None, outer: Collection[str], results: str, key: str | None
    ) -> None:
        """`outer` are the placeholders of the URL and the headers."""
        names = {*outer, *(body.names if body else ())}
        if strays := sorted(names - {ITEMS}):
            raise ConfigError(f"in a batch, {{{strays[0]}}} goes in key 'item', and {{items}} where the list goes")
        if body is not None and not names:
            raise ConfigError("with a batch_size, key 'body' needs \"{items}\" where the list goes")
        self.item, self._body, self._is_joined = item, body, ITEMS in outer
        self._is_place = key is not None and key.rpartition(".")[2] == "index"
        self.has_body = body is not None or not self._is_joined
        self._results, self._key = JsonPath("results", results), None if key is None else JsonPath("result_key", key)

    def item_for(self, request: Request) -> object:
        """The request's part of a call. Raises `PollError` if it cannot be sent."""
        item = self.item.render(request)
        if self._is_joined and (not isinstance(item, str) or "," in item):
            raise PollError("an item in a URL must be text without a comma", refused_request=True, price=0.0)
        return item

    def call_for(self, items: Sequence[object]) -> tuple[Request, bytes | None]:
        """What to render the URL and headers with, and the body."""
        joined = ",".join(map(str, items))
        body: object = items
        if self._body is not None:
            marked = self._body.render(Request(None, "", {ITEMS: MARK}))
            body = map_leaves(marked, str, lambda text: items if text == MARK else text.replace(MARK, joined))
        return Request(None, "", {ITEMS: joined}), msgspec.json.encode(body) if self.has_body else None

    def replies_in(
        self, reply: HttpResponse, requests: Sequence[Request], items: Sequence[object], explain: Callable[[], object]
    ) -> list[HttpResponse]:
        """A reply for each request, as if it had been sent alone. One that has no result gets a 404.

        `explain` raises the service's own error, if a reply that holds no results is one.
        """
        results = self._results.find(reply.json())
        names = [item if isinstance(item, str) else each.instance for each, item in zip(requests, items, strict=True)]
        keyed = self._by_key(results, len(items))
        if keyed is None or not any(name in keyed for name in (*names, *range(len(names)))):
            explain()
        if keyed is None:
            raise PollError(f"key 'results' leads to no list of {len(items)}; if some are left out, set result_key")
        if len({*names}) < len(names) and any(isinstance(key, str) for key in keyed):
            raise PollError("the results are named alike for different requests", refused_request=True)
        places = [place if place in keyed else name for place, name in enumerate(names)]
        return [
            reply._replace(body=json.dumps(keyed[place]).encode())
            if place in keyed
            else reply._replace(status=404, body=b"")
            for place in places
        ]

    def _by_key(self, results: object, count: int) -> dict[object, object] | None:
        """The results by the place or the name of their request. None if they cannot be matched up."""
        if isinstance(results, dict):
            return dict(results)
        if not isinstance(results, list):
            return None
        if self._key is None:
            return dict(enumerate(results)) if len(results) == count else None
        keyed = [(self._key.find(result), result) for result in results]
        # Only a key called "index" is a place: any other number may be an id that only looks like one.
        return {key if self._is_place else str(key): result for key, result in keyed if type(key) in (str, int)}
