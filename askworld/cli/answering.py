"""The commands that use a model: `ask`, `batch`, `evaluate` and `serve`."""

import json
import os
from pathlib import Path
from typing import Any

import click

import askworld
from askworld.cli.options import PATH, budget_options, config_option, total_spend_option


def _fields(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if bare := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bare[0]!r} is not like name=value")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("model", type=PATH)
@click.argument("predicate")
@click.argument("instance")
@click.option(
    "--field", "fields", multiple=True, callback=_fields, metavar="NAME=VALUE", help="Named text about the instance."
)
@config_option
@budget_options
@click.option("--json", "as_json", is_flag=True, help="Print the answer as one JSON object.")
def ask(
    model: Path, predicate: str, instance: str, fields: dict[str, str], config: Path, as_json: bool, **budget: Any
) -> None:
    """Answer one query, and show its polls on a timeline."""
    import msgspec

    from askworld.cli.timeline import render
    from askworld.core.query import Budget

    # Starting resources may be slow, so mistakes are caught first.
    Budget.of(**budget)
    loaded = askworld.Model.load(model)
    takes_value = loaded.catalog.takes_value[loaded.catalog.predicate_number(predicate)]
    with askworld.open(loaded, config) as world:
        answer = world.ask(predicate, instance, fields=fields, **budget)
        click.echo(msgspec.json.encode(answer).decode() if as_json else render(answer, takes_value=takes_value))


@click.command()
@click.argument("model", type=PATH)
@click.argument("queries", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The answers to write: a .jsonl or .csv file.")
@click.option("-c", "--config", type=PATH, help="The resources to poll.  [default: askworld.toml]")
@click.option("--replay", type=PATH, metavar="RECORDING", help="Poll this recording instead, for free.")
@budget_options
@total_spend_option
@click.option("--overwrite", is_flag=True, help="Start again, discarding answers that were paid for.")
@click.option("--ray", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT.")
@click.option("--without", multiple=True, metavar="RESOURCE", help="Plan around it, as while it is down for long.")
def batch(model: Path, queries: Path, output: Path, **options: Any) -> None:
    """Answer a table of queries.

    QUERIES has the columns instance and predicate; any others are the instance's fields, and pass through to the
    output. If a live batch is stopped, the same command goes on where it was.
    """
    report_batch(output, askworld.batch(model, queries, output, **options))


def report_batch(output: Path, summary: "askworld.Summary") -> None:
    """Show what a table came to, and fail if it had bad rows."""
    if summary.resumed:
        click.echo(f"{summary.resumed:,} rows were already answered by an earlier run.")
    click.echo(f"{output}: {summary}")
    if summary.note:
        click.echo(summary.note, err=True)
    if summary.bad:
        raise askworld.DataError(f"{summary.bad:,} of the rows could not be asked; the others are answered")


@click.command()
@click.argument("recording", type=PATH)
@click.argument("models", type=PATH, nargs=-1, required=True, metavar="MODEL...")
@click.option("-o", "--output", type=PATH, help="Also write this HTML report.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--baselines/--no-baselines", default=True, help="Whether to fit and show the baselines.")
@budget_options
def evaluate(recording: Path, models: tuple[Path, ...], output: Path | None, as_json: bool, **options: Any) -> None:
    """Score models on held-out labels.

    Replays the labels with split=test over a range of spends and deadlines, beside the baselines, and shows what
    each resource is worth. A budget that you give holds wherever it is not the thing varied.
    """
    from askworld.cli.outputs import REPORT
    from askworld.data.recording_files import find_tables

    if output:
        REPORT.check(output, *models, *find_tables(recording).values())
    evaluation = askworld.evaluate(recording, *models, **options)
    if output:
        evaluation.save(output)
    click.echo(json.dumps(evaluation.to_dict()) if as_json else evaluation)
    if output:
        click.echo(f"\nWrote {output}", err=True)


@click.command()
@click.argument("model", type=PATH)
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, set ASKWORLD_TOKEN too.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option(
    "--max-queries", type=click.IntRange(1), metavar="N", default=256, show_default=True, help="Any more get a 503."
)
@budget_options
@total_spend_option
@click.option("--ledger", type=PATH, help="A file that carries the total over restarts.  [default: MODEL.spent]")
@click.option("--share", default=1.0, metavar="X", help="This process's part of each rate limit, such as 0.25.")
def serve(
    model: Path,
    config: Path,
    host: str,
    port: int,
    max_queries: int,
    total_spend: float | None,
    ledger: Path | None,
    share: float,
    **budget: Any,
) -> None:
    """Answer queries over HTTP.

    The budget is each request's default. A request can lower its limits, but not raise them.
    """
    from askworld.server import TOKEN_VARIABLE, ServerSettings, run_server

    settings = ServerSettings(host, port, os.environ.get(TOKEN_VARIABLE, "").strip(), max_queries, budget)
    if ledger is None and total_spend is not None:  # or each restart would spend the total again
        ledger = model.with_name(f"{model.name}.spent")
    run_server(askworld.open(model, config, total_spend=total_spend, ledger=ledger, share=share), settings)
