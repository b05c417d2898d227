"""The resource kind `function`: any Python callable."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from askworld.core.errors import ConfigError
from askworld.core.resource import Request, Resource, Source
from askworld.plugins.function_reads import definition_of, names_read
from askworld.registry.user_code import find_function


@dataclass
class Function(Source):
    """Calls `target(predicate, instance)`, or `target(instance)` for scope `instance`, with `fields=` if it has that.

    With a `batch_size` it calls `target(requests)` instead, for a list with an opinion on each `Request`.

    Args:
        target: The callable. In a config it is "module:name", found beside the config or installed.
        depends_on: What a response depends on, as "instance" and names of fields, where its text does not show that.
    """

    target: Any
    depends_on: list[str] | None = None

    def __post_init__(self) -> None:
        self._signature = _signature(self.target)
        self._takes_fields = self._signature is not None and "fields" in self._signature.parameters
        self._config: tuple[Mapping[str, Any], Path] | None = None

    @classmethod
    def from_config(cls, settings: Mapping[str, Any], folder: Path) -> "Function":
        named = super().from_config(settings, folder)
        source = _wrapped(find_function("target", named.target, folder), named.depends_on)
        source._config = settings, folder
        return source

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle the config's settings, since another process can only find the module in the config's folder.
        return (Function.from_config, self._config) if self._config else (_wrapped, (self.target, self.depends_on))

    async def start(self, resource: Resource) -> None:
        self._arguments = arguments = ("predicate", "instance") if resource.scope == "predicate" else ("instance",)
        self._is_batched = resource.batch_size > 1
        if self._is_batched:
            self._check_takes_a_list()
            return
        try:
            if self._signature is not None:
                self._signature.bind(*arguments, **({"fields": {}} if self._takes_fields else {}))
        except TypeError:
            raise ConfigError(
                f"with scope {resource.scope!r} the function must take ({', '.join(arguments)}), and then `fields`"
                f" if it wants them, but it takes ({', '.join(self._signature.parameters if self._signature else ())})"
            ) from None

    def poll(self, request: Request) -> Any:
        predicate, instance, fields = request
        arguments = (instance,) if predicate is None else (predicate, instance)
        return self.target(*arguments, fields=fields) if self._takes_fields else self.target(*arguments)

    def poll_many(self, requests: Sequence[Request]) -> Any:
        return self.target(requests)

    def reads(self) -> Collection[str] | None:
        if self.depends_on is not None or self._is_batched:
            return self.depends_on
        if self._signature is None or not self._takes_fields:
            return ["instance"]
        return names_read(self.target, list(self._signature.parameters)[len(self._arguments) - 1])

    def _check_takes_a_list(self) -> None:
        try:
            if self._signature is not None:
                self._signature.bind([])
        except TypeError:
            raise ConfigError("with a batch_size the function must take one argument, a list of requests") from None

    def scoring_settings(self) -> str | None:
        """The function's own statements, whatever its name, layout, comments and docstring."""
        if (definition := definition_of(self.target)) is None:
            return None
        statements = definition.body[ast.get_docstring(definition) is not None :]
        defaults = [value for value in (*definition.args.defaults, *definition.args.kw_defaults) if value]
        return "\n".join(map(ast.unparse, [*defaults, *statements]))


class AsyncFunction(Function):
    """A coroutine function, which runs on the loop instead of in a thread."""

    async def poll(self, request: Request) -> Any:
        return await Function.poll(self, request)

    async def poll_many(self, requests: Sequence[Request]) -> Any:
        return await self.target(requests)


def as_resource(resource: Resource) -> Resource:
    """The resource, with a plain callable wrapped as a `Source`."""
    if isinstance(resource.source, Source):
        return resource
    return dataclasses.replace(resource, source=_wrapped(resource.source))


def _wrapped(target: Callable[..., Any], depends_on: list[str] | None = None) -> Function:
    is_async = inspect.iscoroutinefunction(target) or inspect.iscoroutinefunction(type(target).__call__)
    return (AsyncFunction if is_async else Function)(target, depends_on)


def _signature(target: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(target)
    except (TypeError, ValueError):  # some built-in callables have none
        return None
