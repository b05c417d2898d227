import sys
from pathlib import Path
from typing import Any

import click

from askworld.cli.options import PATH, config_option, precision_option, total_spend_option


@click.command("record")
@click.argument("labels", type=PATH)
@click.option("-o", "--output", type=PATH, default="recording", show_default=True, help="The folder to make or grow.")
@config_option
@click.option("--draw-negatives", is_flag=True, help="Balance each predicate with instances of the others.")
@total_spend_option
@precision_option
@click.option("--concurrency", default=16, show_default=True, metavar="N", help="Most calls in flight to a resource.")
@click.option("--timeout", default="30s", show_default=True, metavar="TIME", help="For each call.")
@click.option("--same-scores", multiple=True, metavar="RESOURCE", help="It was edited, but its scores mean the same.")
@click.option("--discard", multiple=True, metavar="RESOURCE", help="Delete its polls; if declared, record it anew.")
@click.option("--dry-run", is_flag=True, help="Show the cost and stop.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")
def command(labels: Path, output: Path, dry_run: bool, yes: bool, **options: Any) -> None:
    """Poll every resource about labelled queries. Running it again pays only for what is missing."""
    from askworld.jobs.record.job import record
    from askworld.jobs.record.preview import Preview

    def confirm(preview: Preview) -> bool:
        click.echo(preview)
        at_stake = preview.total.calls or options["discard"]
        if at_stake and not (yes or dry_run) and sys.stdin is not None and sys.stdin.isatty():
            click.confirm("Record?", abort=True, err=True)
        return not dry_run

    summary = record(labels, output, confirm=confirm, **options)
    if not dry_run:
        click.echo(summary)
