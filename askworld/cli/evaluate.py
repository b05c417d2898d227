from pathlib import Path
from typing import Any

import click

from askworld.cli.options import PATH, budget_options


@click.command("evaluate")
@click.argument("recording", type=PATH)
@click.argument("models", type=PATH, nargs=-1, required=True, metavar="MODEL...")
@click.option("-o", "--output", type=PATH, help="Also write this HTML report.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--baselines/--no-baselines", default=True, help="Whether to fit and show the baselines.")
@budget_options
def command(recording: Path, models: tuple[Path, ...], output: Path | None, as_json: bool, **options: Any) -> None:
    """Score models on held-out labels.

    Replays the labels with split=test over a range of spends and deadlines, beside the baselines, and shows what
    each resource is worth. A budget that you give holds wherever it is not the thing varied.
    """
    import json

    from askworld.cli.outputs import REPORT
    from askworld.data.recording_files import find_tables
    from askworld.jobs.evaluate import evaluate

    if output:
        REPORT.check(output, *models, *find_tables(recording).values())
    evaluation = evaluate(recording, *models, **options)
    if output:
        evaluation.save(output)
    click.echo(json.dumps(evaluation.to_dict()) if as_json else evaluation)
    if output:
        click.echo(f"\nWrote {output}", err=True)
