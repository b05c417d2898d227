import sys
from types import SimpleNamespace

import pytest

from askworld import PluginError, hookimpl
from askworld.plugins.http import Http
from askworld.registry import Registry, registry

PRELUDE = """
import askworld

class Good(askworld.Source):
    def poll(self, request): return 1
"""


def offering(result, hook="askworld_resource_kinds()"):
    return f"@askworld.hookimpl\ndef {hook}:\n    return {result}\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a plugin on the path as pip would, beside a good one that is found after it."""
    modules = []

    def install(distribution, code, entry=None):
        modules.append(module := f"plugin_{distribution}")
        (tmp_path / f"{module}.py").write_text(PRELUDE + code)
        (info := tmp_path / f"{distribution}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[askworld]\n{entry or distribution} = {module}\n")

    install("zebra", offering('{"zebra": Good}'))
    monkeypatch.syspath_prepend(tmp_path)
    registry.cache_clear()
    yield install
    registry.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def askworld_resource_kinds(): return {'a': Good}", "mark its hooks with @askworld.hookimpl"),
        (offering("{'a': Good}", "askworld_resource_kind()"), "did you mean 'askworld_resource_kinds'?"),
        (offering("{'a': Good}", "askworld_resource_kinds(config)"), "config"),
        (offering("[Good]"), "must return a dict of names to classes"),
        (offering("1 / 0"), "ZeroDivisionError"),
        (offering("{'a': Good, 'http': Good}"), "'http' is already offered by 'askworld-resources'"),
        (offering("{'a': Good}") + offering("{'voi': Good}", "askworld_agents()"), "'voi' is already offered"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_others_load(install, cli, caplog, code, problem):
    install("aardvark", code)
    listing = cli("plugins", "list")
    assert listing.status == 0
    assert problem in listing.out.partition("aardvark (aardvark 1.0)\n  failed to load: ")[2].splitlines()[0]
    assert "zebra (zebra 1.0)\n  resource kinds: zebra\n" in listing.out
    assert "plugin 'aardvark' was left out" in caplog.text
    assert (registry().kinds["http"], registry().kinds["zebra"].__name__) == (Http, "Good")
    with pytest.raises(PluginError, match=r"unknown resource kind 'a'.*failed to load: aardvark"):
        registry().kinds["a"]


def test_two_plugins_may_share_a_name_but_not_a_kind(install):
    install("zoo", offering('{"other": Good}'), entry="zebra")
    install("zorilla", offering('{"zebra": Good}'))
    assert registry().kinds.providers()["other"] == "zebra (zoo 1.0)"
    assert registry().problems == {"zorilla": "resource kind 'zebra' is already offered by 'zebra'"}


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        (offering("{'lazy': 'not_installed:Kind'}"), "'lazy' of plugin 'late' failed to load: ModuleNotFoundError"),
        (offering("{'lazy': dict}"), "is not a subclass of Source"),
        (offering("{'lazy': askworld.Source}"), "does not define poll"),
        (
            "class Mine(askworld.Agent):\n    fit = load = None\n" + offering("{'lazy': Mine}", "askworld_agents()"),
            "must set `name = 'lazy'`",
        ),
    ],
)
def test_a_bad_class_is_reported_when_it_is_needed(install, cli, code, problem):
    install("late", code)
    assert not registry().problems
    assert problem in cli("plugins", "list").out


def test_registering_in_code_twice_keeps_the_first_plugin():
    def plugin(kind):
        return SimpleNamespace(askworld_resource_kinds=hookimpl(lambda: {kind: Http}))

    plugins, first = Registry(), plugin("a")
    plugins.register(first, "mine")
    for clashing in first, plugin("a"):
        with pytest.raises(PluginError, match="'a' is already offered by 'mine'"):
            plugins.register(clashing, "mine")
    plugins.register(plugin("b"), "mine")
    assert plugins.kinds["a"] is plugins.kinds["b"] is Http
