"""Following a JMESPath so as to tell a miss from a reply of another shape. JMESPath itself gives null for both."""

from collections.abc import Collection, Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from askworld.core.errors import ConfigError, PollError

Node = dict[str, Any]

CONTAINERS = {"value_projection": dict} | dict.fromkeys(
    ("projection", "filter_projection", "flatten", "index_expression"), list
)


class JsonPath:
    """A JMESPath from the setting `key`. `names` are the fields that it reads."""

    def __init__(self, key: str, text: str) -> None:
        try:
            self._compiled = jmespath.compile(text)
        except JMESPathError:
            raise ConfigError(f"key {key!r}: {text!r} is not a JMESPath expression") from None
        self.text = text
        self.tree: Node = self._compiled.parsed
        self.names = {node["value"] for node in _nodes(self.tree) if node["type"] == "field"}

    def find(self, document: object) -> object:
        """What it leads to, or None if it does not fit the document."""
        try:
            return self._compiled.search(document)
        except (JMESPathError, TypeError):
            return None

    def holds(self, document: object) -> bool:
        """Whether it is true of the document. A condition that does not fit the document is not."""
        found = self.find(document)
        return found is not False and not is_empty(found)


class MissFunctions(Functions):  # type: ignore[misc]
    """JMESPath's functions, changed so that they neither hide a miss nor make one up."""

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        try:
            result = super().call_function(function_name, resolved_args)
        except JMESPathTypeError:
            if resolved_args[0] is None:
                return None
            raise
        # What is not a number goes on to be read as a score, which says what is wrong with it.
        return resolved_args[0] if function_name == "to_number" and result is None else result


OPTIONS = Options(custom_functions=MissFunctions())


class PathWalk(TreeInterpreter):  # type: ignore[misc]
    """Follows paths through one reply, and notes what it meets.

    Attributes:
        entered: The objects that a field was looked up in, by their `id`.
        met_empty: Whether a field held an empty list or object.
        misfit: Why a path could not be followed to its end.
    """

    def __init__(self, document: object, optional: Collection[str]) -> None:
        super().__init__(OPTIONS)
        self._document, self._optional = document, optional
        self.entered: dict[int, dict[str, Any]] = {}
        self.met_empty = False
        self.misfit: PollError | None = None
        # By the `id` of a step. In a list, a step need only work on some of the items.
        self._failed: dict[int, Node] = {}
        self._worked: set[int] = set()

    def follow(self, path: JsonPath) -> object:
        try:
            return self.visit(path.tree, self._document)
        except (JMESPathError, TypeError) as error:  # their messages quote the response
            self.misfit = PollError(f"{path.text!r} does not fit the response ({type(error).__name__})")
            return None

    def dead_end(self) -> Node | None:
        """The first step that found neither what it looked for, nor a null or an empty container."""
        return next((node for step, node in self._failed.items() if step not in self._worked), None)

    def visit(self, node: Node, *args: Any, **kwargs: Any) -> Any:
        value, kind = args[0], node["type"]
        if kind == "field":
            return self._field(node, value)
        if kind == "or_expression" or (kind == "function_expression" and node["value"] == "not_null"):
            return self._first_of(node, value)
        if kind not in CONTAINERS:
            return super().visit(node, value)
        first, *rest = node["children"]
        base = self.visit(first, value)
        if isinstance(base, CONTAINERS[kind]):
            self._worked.add(id(node))
        elif not is_empty(base):
            self._failed[id(node)] = node
        return super().visit({**node, "children": [{"type": "identity"}, *rest]}, base)

    def _field(self, node: Node, value: object) -> object:
        name = node["value"]
        if isinstance(value, dict):
            self.entered[id(value)] = value
            if name in value:
                self._worked.add(id(node))
                self.met_empty |= value[name] in ([], {})
                return value[name]
            if name in self._optional:
                return None
        if not is_empty(value):
            self._failed[id(node)] = node
        return None

    def _first_of(self, node: Node, value: object) -> object:
        """Of alternatives, one that fits the reply is enough. A fixed default fits any reply, so it does not count."""
        before, fitted, found = set(self._failed), False, None
        for child in node["children"]:
            failures = len(self._failed.keys() - self._worked)
            found = self.visit(child, value)
            fitted |= child["type"] != "literal" and len(self._failed.keys() - self._worked) <= failures
            if found is not None and (node["type"] != "or_expression" or (found is not False and not is_empty(found))):
                break
        if fitted:
            self._worked |= self._failed.keys() - before
        return found


def is_empty(value: object) -> bool:
    return value in (None, "", [], {})


def _nodes(node: object) -> Iterator[Node]:
    if isinstance(node, dict):  # a slice's children are numbers
        yield node
        for child in node["children"]:
            yield from _nodes(child)
