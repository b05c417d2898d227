"""The `sparql` kind: an ASK or SELECT query to an endpoint."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from askworld.core.errors import PollError
from askworld.core.resource import Opinion, Request, Resource
from askworld.plugins.remote import templates
from askworld.plugins.remote.error_signs import error_signs
from askworld.plugins.remote.proposals import Categories, ProposalReader, value_settings
from askworld.plugins.remote.templates import PerPredicate, Placeholder, PredicateTemplates, Template
from askworld.plugins.remote.values import ScoreReader
from askworld.plugins.remote.web import WebSource

MARK = "\ue000"  # a private-use character that marks each placeholder while the query is split into tokens
NOT_IN_IRI = r'<>"{}|^`\\\x00-\x20'
TOKEN = re.compile(
    rf"""\\.
    | (?P<comment> \#[^\r\n]* )
    | (?P<string> (?P<quotes>"{{3}}|'{{3}}|"|') (?:\\.|[^\\])*? (?P=quotes) )
    | (?P<iri> <{MARK}> )
    | (?P<iri_part> <[^{NOT_IN_IRI}]*> )
    | (?P<name> [:@][\w.%{MARK}-]* )
    | (?P<term> {MARK} )""",
    re.VERBOSE,
)
STRING_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


class RdfTerm(msgspec.Struct):
    value: str


class ResultColumns(msgspec.Struct):
    vars: list[str] = []


class ResultRows(msgspec.Struct):
    bindings: list[dict[str, RdfTerm]]


class SparqlResults(msgspec.Struct):
    """The SPARQL 1.1 JSON results format."""

    head: ResultColumns | None
    results: ResultRows | None = None
    boolean: bool | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Sparql(WebSource):
    """ASK scores 1 or 0. SELECT scores or proposes what it selects, and has no opinion if there is no row.

    Args:
        query: A template, or a table with one for each predicate. The other keys are those of `WebSource`.
        values: The number for each text or IRI that may come as a score.
        categories: Text about a yes/no predicate is a category whose meaning training learns. Or a list of predicates.
    """

    query: PerPredicate
    values: dict[str, float] = field(default_factory=dict)
    categories: Categories = False

    def defaults(self) -> Mapping[str, Any]:
        return {**super().defaults(), "predicates": templates.covered_predicates(self.query)}

    def prepare(self, resource: Resource) -> None:
        self._queries = PredicateTemplates("query", self.query, resource, query_template)
        for template in self._queries.values():
            templates.check_placeholders(template.names, resource)
        self._reader = ScoreReader(
            self.values, self._secrets, resource.scope, ProposalReader(resource, self.categories)
        )
        self.add_header("Accept", "application/sparql-results+json")
        self.add_header("Content-Type", "application/x-www-form-urlencoded")

    async def poll(self, request: Request) -> Opinion:
        query = self._queries.pick(request).render(request)
        # Sent as `query` and not as `update`, it can only read.
        reply = await self.call(request, "POST", f"query={quote_plus(query)}".encode())
        if not reply.ok:
            failure = reply.failure("check the query's syntax and prefixes" if reply.status == 400 else "")
            # Where the URL names a service and no instance, a 404 fails every request.
            failure.refused_request &= reply.status not in (404, 410) or bool(self._url.names)
            raise failure
        # Virtuoso sends what it has found when its time is up.
        if reply.headers.get("X-SQL-State", "00000") != "00000":
            raise PollError("the endpoint stopped the query early, so its results are partial", retry=True)
        document = reply.json()
        if sign := next(error_signs(document), None):
            raise reply.reported_failure(f"the reply's {sign.key!r} tells of an error", sign.words(), sign.status())
        try:
            found = msgspec.convert(document, SparqlResults)
        except msgspec.ValidationError:
            found = SparqlResults(None)
        if found.boolean is not None:
            return self._reader.table(["boolean"], [[found.boolean]], request.predicate)
        if found.head is None or found.results is None:
            raise PollError("the response is not the result of an ASK or a SELECT")
        columns = found.head.vars
        rows = ([row[name].value if name in row else None for name in columns] for row in found.results.bindings)
        return self._reader.table(columns, rows, request.predicate)

    def reads(self) -> set[str]:
        return self.outer_names().union(*(query.names for query in self._queries.values()))

    def scoring_settings(self) -> Mapping[str, object]:
        return {"query": self.query, "values": self.values, **value_settings(categories=self.categories)}


def query_template(text: str) -> Template:
    """The protocol has no bound parameters, so each value is encoded for the kind of token that it stands in."""
    parts = Template.parse(text).parts
    outline = "".join(MARK if isinstance(part, Placeholder) else part.replace(MARK, "_") for part in parts)
    kinds = (token.lastgroup for token in TOKEN.finditer(outline) for _ in range(token[0].count(MARK)))
    placed: list[str | Placeholder] = []
    for part in parts:
        if isinstance(part, str):
            placed.append(part)
        elif (kind := next(kinds)) in ENCODERS:  # one in a comment is dropped
            placed.append(Placeholder(part.name, ENCODERS[kind]))
    return Template(placed)


def _in_string(value: str) -> str:
    # Some servers expand \uXXXX before they parse, even after an escaped backslash.
    return value.translate(STRING_ESCAPES).replace(r"\u", r"\\u0075").replace(r"\U", r"\\u0055")


def _as_iri(value: str) -> str:
    if not re.fullmatch(rf"[A-Za-z][\w+.-]*:[^{NOT_IN_IRI}]*", value):
        raise ValueError("is not an IRI")
    return value


def _in_iri(value: str) -> str:
    return re.sub(rf"[{NOT_IN_IRI}/?#%\[\]\x7f-\x9f]", lambda match: quote(match[0], safe=""), value)


def _in_name(value: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", value):
        raise ValueError("cannot follow a prefix or an @: it must be letters, digits, '_' and '-'")
    return value


ENCODERS: dict[str | None, Callable[[str], str]] = {
    "term": lambda value: f'"{_in_string(value)}"',
    "string": _in_string,
    "iri": _as_iri,
    "iri_part": _in_iri,
    "name": _in_name,
}
