"""The forms that a query may be given in."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from askworld.core.errors import QueryError
from askworld.core.query import NO_FIELDS, Query
from askworld.data.cells import Fields, column_key
from askworld.data.labels import LABEL_COLUMNS
from askworld.data.tables import Table, TableSource

FieldValues = Mapping[str, str | float | None]
# A Query, (predicate, instance), (predicate, instance, fields), or a row as a dict.
QueryLike = tuple[Any, ...] | list[Any] | Mapping[str, Any]
Queries = Iterable[QueryLike] | AsyncIterable[QueryLike] | TableSource


def checked_query(predicate: object, instance: object, fields: object = None) -> Query:
    if not isinstance(predicate, str):
        raise QueryError(f"a predicate must be text, not {type(predicate).__name__}")
    if not isinstance(instance, str):
        raise QueryError(f"an instance must be text, not {type(instance).__name__}")
    if not instance.strip():
        raise QueryError("the instance is blank")
    _check_unicode(instance)
    if fields is None or fields is NO_FIELDS:
        return Query(predicate, instance)
    if not isinstance(fields, Mapping):
        raise QueryError(f"fields must be a dict of names to text, not a {type(fields).__name__}")
    shown = {str(name): _text(name, value) for name, value in fields.items() if not _is_label(str(name))}
    return Query(predicate, instance, Fields(shown))


def as_query(item: object) -> Query:
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        return checked_query(*item)
    if isinstance(item, Mapping) and "predicate" in item and "instance" in item:
        fields = dict(item)
        predicate, instance = fields.pop("predicate"), fields.pop("instance")
        if isinstance(fields.get("fields", ""), Mapping | None):
            fields.update(fields.pop("fields") or {})
        return checked_query(predicate, instance, fields)
    raise QueryError(f"a query is (predicate, instance[, fields]) or a dict with those keys, not {item!r:.80}")


async def each_query(queries: Queries) -> AsyncIterator[Query]:
    if isinstance(queries, AsyncIterable):
        async for item in queries:
            yield as_query(item)
    else:
        for item in each_item(queries):
            yield as_query(item)


def each_item(queries: Iterable[QueryLike] | TableSource) -> Iterator[QueryLike]:
    """The items of an iterable, or the rows of a table."""
    if isinstance(queries, str | os.PathLike) or hasattr(queries, "columns"):
        # A labels file works as it is, but no resource may see its labels.
        table = Table(queries, ["instance", "predicate"], LABEL_COLUMNS)  # type: ignore[arg-type]
        for block in table.blocks(256):
            instances, fields = block.text("instance", required=True), block.fields(table.extras)
            yield from zip(block.names("predicate", required=True), instances, fields, strict=True)
    else:
        yield from queries


def _is_label(name: str) -> bool:
    return column_key(name.removeprefix("\ufeff")) in LABEL_COLUMNS  # csv.DictReader leaves the byte-order mark on


def _text(name: object, value: object) -> str:
    """A field as a table would hold it, which is how resources saw it when it was recorded."""
    if value is None:
        return ""
    if not isinstance(value, str | Real):
        raise QueryError(f"field {name!r} must be text or a number, not a {type(value).__name__}")
    _check_unicode(text := str(value))
    return text


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeError:
        raise QueryError(f"{text!r:.80} is not valid Unicode") from None
