"""The commands that lead to a model: `demo`, `init`, `record` and `train`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

import askworld
from askworld.cli.options import PATH, config_option, precision_option, total_spend_option

DEMO_QUERIES = (
    ("programming_language", "Haskell"),
    ("country", "Toronto"),
    ("occupation", "Marine Engineer"),
    ("city", "Buenos Aires"),
)
DEMO_VALUE_QUERIES = (("category", "Haskell"), ("category", "Buenos Aires"), ("capital", "Kenya"))
DEMO_DEADLINES = (0.05, 1.0)


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="askworld-demo")
def demo(folder: Path) -> None:
    """Build a project from real lists, train it, and watch it answer."""
    from askworld.cli.timeline import render
    from askworld.demo import MODEL, VALUES, build
    from askworld.registry.config import DEFAULT_CONFIG

    build(folder, click.echo)
    click.echo("\nThe lists are real. The delays, the prices and the votes are simulated.")
    with askworld.open(folder / MODEL, folder / DEFAULT_CONFIG) as world:
        for predicate, instance in DEMO_QUERIES:
            for deadline in DEMO_DEADLINES:
                answer = world.ask(predicate, instance, deadline=deadline)
                click.echo(f"\nWithin {deadline * 1000:,.0f} ms:\n{render(answer, deadline=deadline)}")
    click.echo("\nIt also answers with a choice among the 25 categories, or with a value that sources propose.")
    with askworld.open(folder / VALUES / MODEL, folder / VALUES / DEFAULT_CONFIG) as world:
        for predicate, instance in DEMO_VALUE_QUERIES:
            click.echo(f"\n{render(world.ask(predicate, instance, deadline=1), takes_value=True)}")
    click.echo(f"\nNext:\n  cd {shlex.quote(str(folder))}")
    click.echo(f"  askworld ask {MODEL} city Lima --deadline 200ms")
    click.echo(f"  askworld ask {VALUES}/{MODEL} capital Peru -c {VALUES}/{DEFAULT_CONFIG}")
    click.echo(f"  askworld batch {MODEL} queries.csv -o answers.csv")
    click.echo(f"  askworld evaluate recording {MODEL} -o report.html")


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
def init(folder: Path) -> None:
    """Start a project that runs as it is, to fill with your own sources and labels."""
    from askworld.demo import init

    click.echo(f"Wrote {', '.join(map(str, init(folder)))}\n\nNext:")
    if folder.resolve() != Path.cwd():
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo("  askworld record labels.csv -o recording")
    click.echo("  askworld train recording -o model.askworld")
    click.echo("  askworld ask model.askworld metal rubidium")


@click.command()
@click.argument("labels", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, default="recording", show_default=True, help="The folder to make or grow.")
@config_option
@click.option("--label-from", metavar="RESOURCE", help="Take missing labels from its own recorded call.")
@click.option("--sample", type=int, metavar="N", help="Record only N random instances of the table.")
@click.option("--top-up", type=int, metavar="N", help="Complete only N random instances of a log. Needs no LABELS.")
@click.option("--draw-negatives", is_flag=True, help="Balance each predicate with no made from the yes.")
@total_spend_option
@precision_option
@click.option("--concurrency", default=16, show_default=True, metavar="N", help="Most calls in flight to a resource.")
@click.option("--timeout", default="30s", show_default=True, metavar="TIME", help="For each call.")
@click.option("--same-scores", multiple=True, metavar="RESOURCE", help="It was edited, but its scores mean the same.")
@click.option("--discard", multiple=True, metavar="RESOURCE", help="Delete its polls; if declared, record it anew.")
@click.option("--dry-run", is_flag=True, help="Show the cost and stop.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")
def record(labels: Path | None, output: Path, dry_run: bool, yes: bool, **options: Any) -> None:
    """Poll every resource about labelled queries. Running it again pays only for what is missing."""
    from askworld.jobs.record.preview import Preview

    def confirm(preview: Preview) -> bool:
        click.echo(preview)
        at_stake = preview.total.calls or options["discard"]
        if at_stake and not (yes or dry_run) and sys.stdin is not None and sys.stdin.isatty():
            click.confirm("Record?", abort=True, err=True)
        return not dry_run

    summary = askworld.record(labels, output, confirm=confirm, **options)
    if not dry_run:
        click.echo(summary)


@click.command()
@click.argument("recording", type=PATH)
@click.option("-o", "--output", type=PATH, default="model.askworld", show_default=True, help="The model to write.")
@click.option("--agent", default="voi", show_default=True, help="See `askworld plugins list`.")
@click.option("--seed", default=0, show_default=True)
def train(recording: Path, output: Path, agent: str, seed: int) -> None:
    """Learn what to poll from a recording."""
    from askworld.certify.certificates import Certificates
    from askworld.cli.outputs import MODEL
    from askworld.data.recording_files import find_tables

    MODEL.check(output, *find_tables(recording).values())
    model = askworld.train(recording, agent, seed)
    model.save(output)
    catalog = model.catalog
    click.echo(f"Wrote {output}. Predicates: {len(catalog.predicates):,}. Polls: {len(catalog.polls):,}.")
    click.echo(Certificates(catalog, model.held_out, catalog.resources).summary())
