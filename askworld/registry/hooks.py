"""The hooks that a plugin implements. It is found through an entry point in the group `askworld`.

Mark an implementation with `@askworld.hookimpl`. It may be called many times, so it should only return its dict.
"""

from collections.abc import Mapping

import pluggy

from askworld.core.agent import Agent
from askworld.core.resource import Source

hookspec = pluggy.HookspecMarker("askworld")
hookimpl = pluggy.HookimplMarker("askworld")


@hookspec
def askworld_resource_kinds() -> Mapping[str, type[Source] | str]:  # type: ignore[empty-body]
    """Add values of `kind` to `askworld.toml`.

    Returns:
        A `Source` subclass for each kind, or its "module:Class", which is imported only when it is used.
    """


@hookspec
def askworld_agents() -> Mapping[str, type[Agent] | str]:  # type: ignore[empty-body]
    """Add values of `--agent`.

    Returns:
        An `Agent` subclass for each name, or its "module:Class". The class's `name` must be the same.
    """
