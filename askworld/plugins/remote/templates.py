"""Templates, in which `{instance}`, `{predicate}` and `{any field}` stand for data and never for syntax."""

import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self, TypeVar

from askworld.core.errors import ConfigError, RequestError, listed
from askworld.core.resource import Request, Resource

NAME = r"[^\W\d](?:[\w -]*\w)?"
PLACEHOLDER = re.compile(rf"(?<![$\\])\{{({NAME})\}}")
ESCAPED = re.compile(rf"\\(\{{{NAME}\}})")
DOUBLED = re.compile(rf"(?<!\\)\{{\{{({NAME})\}}\}}")

Compiled = TypeVar("Compiled")
Encoder = Callable[[str], str]
# One template for every predicate, or a table with one for each.
PerPredicate = str | dict[str, str]


class Placeholder(NamedTuple):
    """A `{name}` in a template. `encode` makes a value safe to put there, or raises `ValueError`."""

    name: str
    encode: Encoder


class Template:
    """Fixed text and placeholders, in order."""

    def __init__(self, parts: list[str | Placeholder]) -> None:
        self.parts = parts
        self.names = {part.name for part in parts if isinstance(part, Placeholder)}

    @classmethod
    def parse(cls, text: str, encode: Encoder = str, fixed: Encoder = str) -> Self:
        """`encode` is applied to each value, and `fixed` once to the text between placeholders."""
        if doubled := DOUBLED.search(text):
            raise ConfigError(f"a placeholder takes single braces, not {doubled[0]}; put a space between nested ones")
        pieces = enumerate(PLACEHOLDER.split(text))  # text and names take turns
        return cls([Placeholder(part, encode) if n % 2 else fixed(ESCAPED.sub(r"\1", part)) for n, part in pieces])

    @property
    def fixed_text(self) -> str:
        """What it renders to if every value is empty."""
        return "".join(part for part in self.parts if isinstance(part, str))

    def render(self, request: Request) -> str:
        if len(self.parts) == 1:  # no placeholders, as in most headers
            return str(self.parts[0])
        return "".join([part if isinstance(part, str) else value_of(request, *part) for part in self.parts])


class JsonTemplate:
    """A JSON value in which every string is a template."""

    def __init__(self, value: object, fixed: Encoder) -> None:
        self.names: set[str] = set()

        def parse(text: str) -> Template:
            template = Template.parse(text, fixed=fixed)
            self.names |= template.names
            return template

        self._tree = map_leaves(value, str, parse)

    def render(self, request: Request) -> object:
        return map_leaves(self._tree, Template, lambda template: template.render(request))


def map_leaves(tree: object, kind: type, change: Callable[[Any], object]) -> object:
    """A copy of nested tables and lists, with every value of that kind changed."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(value, kind, change) for key, value in tree.items()}
    return [map_leaves(item, kind, change) for item in tree] if isinstance(tree, list) else tree


def value_of(request: Request, name: str, encode: Encoder = str) -> str:
    """What a placeholder stands for in this request."""
    value = getattr(request, name) if name in ("instance", "predicate") else request.fields.get(name)
    if value is None:
        raise RequestError(f"the query has no field {name!r}; its fields are: {listed(request.fields) or 'none'}")
    try:
        value.encode()
        return encode(value)
    except UnicodeError:
        raise RequestError(f"{name!r} is not valid Unicode text") from None
    except ValueError as error:
        raise RequestError(f"{name!r} {error}") from None


def check_placeholders(names: Collection[str], resource: Resource, example: str = "{instance}") -> None:
    """Refuse placeholders that cannot serve the resource's scope."""
    if resource.scope == "instance" and "predicate" in names:
        raise ConfigError("scope 'instance' asks about all predicates at once, so there is no predicate to fill in")
    if set(names) <= {"predicate"}:
        raise ConfigError(f"it would ask the same about every instance; use {example} or a field")


def covered_predicates(templates: PerPredicate) -> list[str] | None:
    return None if isinstance(templates, str) else list(templates)


class PredicateTemplates(dict[str | None, Compiled]):
    """The compiled template of each predicate that a resource serves. One that serves them all is kept under None."""

    def __init__(self, key: str, texts: PerPredicate, resource: Resource, parse: Callable[[str], Compiled]) -> None:
        if isinstance(texts, str):
            self[None] = parse(texts)
        elif resource.scope == "instance":
            raise ConfigError(f"key {key!r}: scope 'instance' takes one {key}, not one for each predicate")
        elif missing := [name for name in resource.predicates or () if name not in texts]:
            raise ConfigError(f"key {key!r} has no entry for the predicate {missing[0]!r}")
        else:
            self.update({name: parse(texts[name]) for name in resource.predicates or ()})

    def pick(self, request: Request) -> Compiled:
        return self.get(None) or self[request.predicate]
