from pathlib import Path
from typing import Any

import click

from askworld.cli.options import PATH, budget_options, total_spend_option


@click.command("batch")
@click.argument("model", type=PATH)
@click.argument("queries", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The answers to write: a .jsonl or .csv file.")
@click.option("-c", "--config", type=PATH, help="The resources to poll.  [default: askworld.toml]")
@click.option("--replay", type=PATH, metavar="RECORDING", help="Poll this recording instead, for free.")
@budget_options
@total_spend_option
@click.option("--overwrite", is_flag=True, help="Start again, discarding answers that were paid for.")
@click.option("--ray", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT.")
def command(model: Path, queries: Path, output: Path, **options: Any) -> None:
    """Answer a table of queries.

    QUERIES has the columns instance and predicate; any others are the instance's fields, and pass through to the
    output. If a live batch is stopped, the same command goes on where it was.
    """
    from askworld.core.errors import DataError
    from askworld.jobs.batch.job import batch

    summary = batch(model, queries, output, **options)
    if summary.resumed:
        click.echo(f"{summary.resumed:,} rows were already answered by an earlier run.")
    click.echo(f"{output}: {summary}")
    if summary.note:
        click.echo(summary.note, err=True)
    if summary.bad:
        raise DataError(f"{summary.bad:,} of the rows could not be asked; the others are answered")
