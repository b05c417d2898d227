from pathlib import Path

import click

from askworld.cli.options import PATH


@click.command("train")
@click.argument("recording", type=PATH)
@click.option("-o", "--output", type=PATH, default="model.askworld", show_default=True, help="The model to write.")
@click.option("--agent", default="voi", show_default=True, help="See `askworld plugins list`.")
@click.option("--seed", default=0, show_default=True)
def command(recording: Path, output: Path, agent: str, seed: int) -> None:
    """Learn what to poll from a recording."""
    from askworld.certify.bound import what_labels_certify
    from askworld.cli.outputs import MODEL
    from askworld.data.recording_files import find_tables
    from askworld.training import train

    MODEL.check(output, *find_tables(recording).values())
    model = train(recording, agent, seed)
    model.save(output)
    catalog, truth = model.catalog, model.held_out.truth
    click.echo(f"Wrote {output}. Predicates: {len(catalog.predicates):,}. Polls: {len(catalog.polls):,}.")
    click.echo(f"Its {what_labels_certify(int(truth.sum()), int((~truth).sum()), None)}.")
