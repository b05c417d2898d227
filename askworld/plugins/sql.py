"""The `sql` kind: a parameterised SELECT, through SQLAlchemy."""

import math
import re
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import sqlalchemy
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, OperationalError, SQLAlchemyError

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Opinion, Request, Resource, Source
from askworld.plugins.remote import templates
from askworld.plugins.remote.proposals import Categories, ProposalReader, value_settings
from askworld.plugins.remote.secrets import Secrets
from askworld.plugins.remote.templates import PerPredicate, PredicateTemplates, value_of
from askworld.plugins.remote.values import MAX_ROWS, ScoreReader
from askworld.plugins.sql_engines import CONNECTIONS, open_engine

QUOTED_OR_COMMENT = re.compile(r"""(?P<quoted>'[^']*'|(?:"[^"]*")+)|--[^\n]*|/\*.*?\*/""", re.DOTALL)


class Statement(NamedTuple):
    select: sqlalchemy.Select[Any]
    parameters: list[str]


@dataclass(kw_only=True, eq=False, repr=False)
class Sql(Source):
    """Runs a read-only SELECT, and scores what it selects. About a choice or an open value, each row proposes one.

    Args:
        query: It binds `:instance`, `:predicate` and `:any_field`. Or a table with one query for each predicate.
        path: A SQLite file.
        url: Instead of `path`, the SQLAlchemy URL of any database.
        values: The number for each text that may come as a score.
        categories: Text about a yes/no predicate is a category whose meaning training learns. Or a list of predicates.
        timeout: Seconds after which SQLite or PostgreSQL stops the query.
    """

    query: PerPredicate
    path: Path | None = None
    url: str | None = None
    values: dict[str, float] = field(default_factory=dict)
    categories: Categories = False
    timeout: float = 60.0

    outlives_cancel = True

    def __post_init__(self) -> None:
        if (self.path is None) == (self.url is None):
            raise ConfigError("give either key 'path', for a SQLite file, or key 'url'")
        if not 0 < self.timeout < math.inf:
            raise ConfigError(f"key 'timeout' must be above zero and finite, not {self.timeout!r}")
        self._folder = Path()
        self._engine: sqlalchemy.Engine | None = None

    @classmethod
    def from_config(cls, settings: Mapping[str, Any], folder: Path) -> Self:
        source = super().from_config(settings, folder)
        source._folder = folder
        return source

    def defaults(self) -> Mapping[str, Any]:
        return {"max_concurrency": CONNECTIONS, "predicates": templates.covered_predicates(self.query)}

    async def start(self, resource: Resource) -> None:
        self._secrets = Secrets()
        self._reader = ScoreReader(
            self.values, self._secrets, resource.scope, ProposalReader(resource, self.categories)
        )
        location = self._location()
        parse = partial(_statement, sqlite=location.get_backend_name() == "sqlite")
        self._statements = PredicateTemplates("query", self.query, resource, parse)
        for statement in self._statements.values():
            templates.check_placeholders(statement.parameters, resource, ":instance")
        await self.stop()
        self._engine = open_engine(location, self.timeout, resource.max_concurrency or CONNECTIONS)
        if self._engine.name == "sqlite":
            self._try_queries(self._engine)

    async def stop(self) -> None:
        if self._engine is not None:
            self._engine.dispose()

    def poll(self, request: Request) -> Opinion:
        assert self._engine is not None
        select, names = self._statements.pick(request)
        parameters = {name: value_of(request, name, _bindable) for name in names}
        connected = False
        try:
            with self._engine.connect() as connection:
                connected = True
                result = connection.execute(select, parameters)
                columns, rows = list(result.keys()), result.all()
        except SQLAlchemyError as error:
            failure = self._failure(error)
            failure.price = None if connected else 0.0
            raise failure from None
        return self._reader.table(columns, rows, request.predicate)

    def reads(self) -> set[str]:
        return {name for statement in self._statements.values() for name in statement.parameters}

    def scoring_settings(self) -> Mapping[str, object]:
        return {"query": self.query, "values": self.values, **value_settings(categories=self.categories)}

    def _location(self) -> sqlalchemy.URL:
        if self.url is None:
            return sqlalchemy.URL.create("sqlite", database=str(self.path))
        try:
            url = sqlalchemy.make_url(self._secrets.expand_url(self.url))
        except (ArgumentError, ValueError):
            raise ConfigError("key 'url' is not like postgresql://user:${PASSWORD}@host/database") from None
        if "@" in (url.host or ""):  # the rest of the password, which a connection error would quote
            raise ConfigError("key 'url': write an '@' in a password as %40")
        self._secrets.add(url.password or "")
        is_file = url.get_backend_name() == "sqlite"
        return url.set(database=str(self._folder / (url.database or ""))) if is_file else url

    def _try_queries(self, engine: sqlalchemy.Engine) -> None:
        """Refuse a misspelt table or column at start-up. Only for SQLite, since a server may be down then."""
        try:
            with engine.connect() as connection:
                for select, names in self._statements.values():
                    connection.execute(select.limit(0), dict.fromkeys(names))
        except SQLAlchemyError as error:
            engine.dispose()
            hint = "; text goes in single quotes" if "no such column" in str(error) else ""
            raise ConfigError(f"key 'query': {self._failure(error)}{hint}") from None

    def _failure(self, error: SQLAlchemyError) -> PollError:
        cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
        if cause == "interrupted" or "statement timeout" in cause:
            return PollError(f"no result in {self.timeout:g} s")
        refused = _is_about_a_value(error)
        retry = isinstance(error, OperationalError) and not refused
        return PollError(self._secrets.excerpt(cause, 200), retry=retry, refused_request=refused)


def _is_about_a_value(error: SQLAlchemyError) -> bool:
    """Whether the database could not use a value, such as text cast to a number, or a search with bad syntax."""
    cause = error.orig if isinstance(error, DBAPIError) else None
    if getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
        # The query itself compiled at start-up, so that leaves its values, or a schema that has changed since.
        return not str(cause).startswith("no such")
    state = getattr(cause, "sqlstate", None)
    if state == "42601":  # PostgreSQL has one code for bad syntax, whether in the query or in a search's text
        return "tsquery" in str(cause).partition(":")[0]
    return isinstance(error, DataError) or state == "21000"  # too many rows in a subquery


def _statement(text: str, *, sqlite: bool) -> Statement:
    """Wrap the query in a SELECT, which caps its rows on the server, and leaves no way to run anything else."""

    def plain(token: re.Match[str]) -> str:
        # Some drivers bind by quoting the value, and inside quotes that would turn it into SQL.
        if name := re.match(r"""['"]%?:([^\W\d]\w*)%?['"]$""", token[0]):
            raise ConfigError(f"key 'query': write :{name[1]} outside quotes, and join text to it with ||")
        quoted = token["quoted"]
        if sqlite and token[0].startswith('"'):  # it reads a misspelt "column" as text, but never a `column`
            quoted = "`{}`".format(quoted[1:-1].replace('""', '"').replace("`", "``"))
        return re.sub(r"(?<!\\):", r"\\:", quoted) if quoted else " "

    bare = QUOTED_OR_COMMENT.sub(plain, text).strip().rstrip(";")
    if not re.match(r"(select|with|values|table)\b|\(", bare, re.IGNORECASE):
        raise ConfigError("key 'query' must be one SELECT")
    # SQLAlchemy does not see a parameter in `:instance::int`.
    query = sqlalchemy.text(re.sub(r"(?<![:\w\\])(:\w+)(?=::)", r"(\1)", bare))
    everything = sqlalchemy.select(sqlalchemy.text("*")).select_from(query.columns().subquery("found"))
    return Statement(everything.limit(MAX_ROWS + 1), list(query.compile().params))


def _bindable(value: str) -> str:
    if "\0" in value:
        raise ValueError("has a NUL character, which SQL text cannot hold")
    return value
