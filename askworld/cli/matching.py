"""The command that needs no labels and no model: `match`."""

import sys
from pathlib import Path
from typing import Any

import click

import askworld
from askworld.cli.answering import report_batch
from askworld.cli.options import PATH, total_spend_option


@click.command()
@click.argument("queries", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The answers to write: a .jsonl or .csv file.")
@click.option("--reference", required=True, metavar="RESOURCE", help="The resource whose answers you want.")
@click.option("--agreement", default=0.95, show_default=True, metavar="X", help="Share of rows that must equal its.")
@click.option("-c", "--config", type=PATH, help="The resources to poll.  [default: askworld.toml]")
@click.option("--replay", type=PATH, metavar="RECORDING", help="Poll this recording instead, for free.")
@total_spend_option
@click.option("--seed", default=0, show_default=True, help="Fixes the order of the rows, and which are checked.")
@click.option("--save-model", type=PATH, metavar="MODEL", help="Also write a model for `ask` and `serve`.")
@click.option("--concurrency", default=16, show_default=True, metavar="N", help="Most calls in flight to a resource.")
@click.option("--timeout", default="30s", show_default=True, metavar="TIME", help="For each call.")
@click.option("--without", multiple=True, metavar="RESOURCE", help="Leave it out, as while it is down for long.")
@click.option("--overwrite", is_flag=True, help="Start again, discarding answers that were paid for.")
@click.option("--dry-run", is_flag=True, help="Show the cost and stop.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")
def match(queries: Path, output: Path, dry_run: bool, yes: bool, **options: Any) -> None:
    """Answer a table as a trusted resource would, for less.

    It needs no labels: it learns from the reference when cheaper resources suffice. QUERIES has the columns instance
    and predicate; any others are fields. If it is stopped, the same command goes on where it was.
    """
    from askworld.cli.outputs import MODEL

    def confirm(preview: object) -> bool:
        click.echo(preview)
        if not (yes or dry_run or options["replay"]) and sys.stdin is not None and sys.stdin.isatty():
            click.confirm("Match?", abort=True, err=True)
        return not dry_run

    if model := options["save_model"]:
        MODEL.check(model, queries)
    summary = askworld.match(queries, output, confirm=confirm, **options)
    if not dry_run:
        click.echo()
        if model and not summary.note:
            click.echo(f"Wrote {model}. Its precision is agreement with {summary.reference!r}.")
        report_batch(output, summary)
