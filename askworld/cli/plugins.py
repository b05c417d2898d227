"""`askworld plugins`: listing, checking and starting plugins."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import click

from askworld.cli.options import PATH, config_option
from askworld.core.errors import ConfigError, DataError, PluginError, unknown

if TYPE_CHECKING:
    from askworld.core.resource import Resource
    from askworld.data.queries import QueryLike


@click.group("plugins")
def command() -> None:
    """List plugins, check resources against their contract, or start a plugin of your own."""


@command.command("list")
def list_plugins() -> None:
    """Show every plugin with its origin, and what it offers or why it failed to load."""
    from askworld.registry import registry

    found = registry()
    for plugin, origin in found.origins.items():
        click.echo(f"{plugin} ({origin})")
        if plugin in found.problems:
            click.echo(f"  failed to load: {found.problems[plugin]}")
        for classes in found.kinds, found.agents:
            names = [name for name, provider in classes.providers().items() if provider == plugin]
            if names:
                click.echo(f"  {classes.what}s: {', '.join(names)}")
            for name in names:
                try:
                    classes[name]
                except PluginError as error:
                    click.echo(f"  {error}")


@command.command("check")
@click.argument("names", metavar="[RESOURCE]...", nargs=-1)
@config_option
@click.option("--query", "asked", nargs=2, multiple=True, metavar="PREDICATE INSTANCE", help="What to poll about.")
@click.option("--queries", type=PATH, help="A table of queries with their fields.  [default: labels.csv, if there]")
def check(names: Sequence[str], config: Path, asked: Sequence[tuple[str, str]], queries: Path | None) -> int:
    """Check the config's resources: types, cost, cancelling and blocking. It pays for up to six polls of each."""
    import asyncio

    from askworld.registry.config import read_config
    from askworld.testing import check_resource

    if asked and queries:
        raise click.UsageError("give --query or --queries, not both")
    resources = {resource.name: resource for resource in read_config(config)}
    if strays := [name for name in names if name not in resources]:
        raise ConfigError(unknown("resource", strays[0], resources))
    chosen = [resources[name] for name in dict.fromkeys(names or resources)]
    samples = [_samples(resource, asked, queries, config.with_name("labels.csv")) for resource in chosen]
    passed = True
    for resource, sample in zip(chosen, samples, strict=True):
        # Not asyncio.run, which would wait forever for a poll that ignores every cancel.
        with closing(asyncio.new_event_loop()) as loop:
            report = loop.run_until_complete(check_resource(resource, sample))
        click.echo(report)
        passed &= report.ok
    return 0 if passed else 1


def _samples(resource: "Resource", asked: Sequence["QueryLike"], table: Path | None, labels: Path) -> list["QueryLike"]:
    """The queries that it serves. If there are none, the same instances with a predicate that it does serve."""
    from askworld.data.queries import as_query, each_item

    examples = [(name, "example") for name in resource.questions or ["example"]]
    source = asked or table or (labels if labels.is_file() else examples)
    queries = list(map(as_query, islice(each_item(source), 10_000)))
    own = [query for query in queries if resource.serves(query.predicate)]
    # Few are polled, so each choice or open value, and yes/no, gets a turn before any gets a second.
    firsts = {query.predicate if query.predicate in resource.questions else None: query for query in reversed(own)}
    served: list[QueryLike] = sorted(own, key=lambda query: query not in firsts.values())
    return served or [(name, *query[1:]) for query in queries[:5] for name in (resource.predicates or ())[:1]]


@command.command("new")
@click.argument("name")
@click.argument("folder", metavar="[DIR]", type=PATH, required=False)
def new(name: str, folder: Path | None) -> None:
    """Write an installable package, with tests, that adds the resource kind NAME. DIR defaults to askworld-NAME."""
    from askworld.registry import registry

    kind = re.sub(r"^askworld[-_]", "", name)
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", kind):
        raise PluginError(f"{name!r} cannot name a plugin; use small letters, digits and hyphens, like my-source")
    if provider := registry().kinds.providers().get(kind):
        raise PluginError(f"the resource kind {kind!r} is already offered by {provider!r}")
    words = re.split("[-_]", kind)
    distribution, module = "-".join(["askworld", *words]), "_".join(["askworld", *words])
    folder = folder or Path(distribution)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} is already there; give a new or empty folder")
    cls = "".join(map(str.title, [*words, "source"]))
    values = {"kind": kind, "distribution": distribution, "module": module, "cls": cls}
    subfolders = {"__init__.py": module, "source.py": module, "test_source.py": "tests"}
    for template in Path(__file__).with_name("plugin_template").glob("*.txt"):
        target = folder / subfolders.get(template.stem, "") / template.stem
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(template.read_text(encoding="utf-8")).substitute(values), encoding="utf-8")
    click.echo(f"Wrote {folder}\n\nNext:\n  cd {shlex.quote(str(folder))}\n  pip install -e '.[test]'\n  pytest")
