"""Finding plugins, so that a broken or duplicate one is reported and the others still load."""

import logging
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar, cast

import pluggy

from askworld.core.agent import Agent
from askworld.core.errors import PluginError, listed, unknown
from askworld.core.resource import Source
from askworld.registry import hooks

log = logging.getLogger("askworld")
Base = TypeVar("Base")


@dataclass
class PluginClasses(Generic[Base]):
    """The classes that plugins offer through one hook. `classes[name]` imports one, or raises `PluginError`."""

    what: str  # what messages call one of them
    hook: pluggy.HookCaller
    base: type
    problems: Mapping[str, str]

    def results_of(self, plugin: str) -> list[Any]:
        """What one plugin's implementations of the hook return. Calling the hook would not say whose is whose."""
        results = [each.function() for each in self.hook.get_hookimpls() if each.plugin_name == plugin]
        return [result for result in results if result is not None]

    def providers(self, excluding: str | None = None) -> dict[str, str]:
        """The plugin that offers each name."""
        plugins = [each.plugin_name for each in self.hook.get_hookimpls() if each.plugin_name != excluding]
        return {name: plugin for plugin in plugins for classes in self.results_of(plugin) for name in classes}

    def __getitem__(self, name: str) -> type[Base]:
        if (plugin := self.providers().get(name)) is None:
            broken = f" (these plugins failed to load: {listed(self.problems)})" if self.problems else ""
            raise PluginError(unknown(self.what, name, self.providers()) + broken)
        target = next(classes[name] for classes in self.results_of(plugin) if name in classes)
        subject = f"{self.what} {name!r} of plugin {plugin!r}"
        try:
            found: Any = pkgutil.resolve_name(target) if isinstance(target, str) else target
        except (Exception, SystemExit) as error:
            raise PluginError(f"{subject} failed to load: {error!r}") from error
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise PluginError(f"{subject} is not a subclass of {self.base.__name__}")
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise PluginError(f"{subject} does not define {listed(missing)}")
        # A model file stores its agent's `name`, and is loaded by looking that name up here.
        if issubclass(found, Agent) and getattr(found, "name", None) != name:
            raise PluginError(f"{subject} must set `name = {name!r}` on its class")
        return cast(type[Base], found)


class Registry:
    """The plugins in use, held by one pluggy manager. `kinds[name]` and `agents[name]` give their classes."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("askworld")
        self._manager.add_hookspecs(hooks)
        self.origins: dict[str, str] = {}  # by plugin: the distribution that it came from
        self.problems: dict[str, str] = {}  # by plugin: why it was left out
        hook = self._manager.hook
        self.kinds = PluginClasses[Source]("resource kind", hook.askworld_resource_kinds, Source, self.problems)
        self.agents = PluginClasses[Agent]("agent", hook.askworld_agents, Agent, self.problems)

    def discover(self) -> None:
        """Load every installed plugin. The built-in ones go first, so that no other can take their names."""
        entries = sorted(entry_points(group="askworld"), key=lambda entry: (entry.name, entry.value))
        for entry in sorted(entries, key=lambda entry: not entry.value.startswith("askworld.")):
            origin = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
            name = f"{entry.name} ({origin})" if entry.name in self.origins else entry.name
            self.origins[name] = origin
            try:
                self.register(entry.load(), name)
            except (Exception, SystemExit) as error:
                self.problems[name] = str(error) if isinstance(error, PluginError) else repr(error)
                log.warning("plugin %r was left out: %s", name, self.problems[name])

    def register(self, plugin: object, name: str) -> None:
        """Add a plugin without installing it: all that it offers, or nothing.

        Args:
            plugin: A module or object whose hooks are marked with `askworld.hookimpl`.
            name: What messages and `askworld plugins list` call it.

        Raises:
            PluginError: A hook is misspelt or malformed, or offers a name that is taken.
        """
        if earlier := self._manager.get_name(plugin):
            self._check(plugin, earlier, again=True)
            return
        if self._manager.has_plugin(name):  # pluggy needs a different name for each
            name = f"{name} ({len(self.origins)})"
        try:
            self._manager.register(plugin, name)
            self._check(plugin, name)
        except BaseException as error:
            self._manager.unregister(name=name)
            if isinstance(error, pluggy.PluginValidationError):
                raise PluginError(" ".join(str(error).split())) from None
            raise
        self.origins.setdefault(name, "registered in code")

    def _check(self, plugin: object, name: str, *, again: bool = False) -> None:
        """Refuse what pluggy lets through. A plugin that is registered `again` clashes with its own names."""
        known = [self.kinds.hook.name, self.agents.hook.name]
        if strays := [hook.name for hook in self._manager.get_hookcallers(plugin) or () if hook.name not in known]:
            raise PluginError(unknown("hook", strays[0], known))
        results = [(classes, result) for classes in (self.kinds, self.agents) for result in classes.results_of(name)]
        if not results:
            raise PluginError("it offers nothing; mark its hooks with @askworld.hookimpl and return a dict")
        for classes, result in results:
            if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
                raise PluginError(f"{classes.hook.name} must return a dict of names to classes, not {result!r}")
            providers = classes.providers(excluding=None if again else name)
            if taken := [key for key in result if key in providers]:
                raise PluginError(f"{classes.what} {taken[0]!r} is already offered by {providers[taken[0]]!r}")


@cache
def registry() -> Registry:
    """Return the process's one `Registry`, loading the installed plugins on the first call."""
    found = Registry()
    found.discover()
    return found
