"""`askworld votes`: the yes-rate knowledge base."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import askworld
from askworld.cli.options import PATH, precision_option, together

kb_argument = click.argument("path", metavar="KB", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

rule_options = together(
    precision_option,
    click.option("--min-rate", type=float, metavar="R", help="Use the paper's rule: the least yes rate (0.66)."),
    click.option("--delta", type=float, metavar="D", help="Use the paper's rule: the risk of a lower rate (0.05)."),
    click.option("--prior", is_flag=True, help="Use the paper's rule, without each pair's own votes."),
    click.option(
        "--rule", metavar="NAME", help="precision (the default, at 0.95), paper, high-recall, empirical or empirical-p."
    ),
)


@click.group()
def command() -> None:
    """Turn crowd votes into high-precision facts."""


@command.command()
@kb_argument
@click.argument("votes", type=PATH, required=False)
@click.option("--entities", type=PATH, help="Side text, as entity,text.")
@click.option("--again", is_flag=True, help="Count the votes even if the same ones were imported before.")
def add(path: Path, votes: Path | None, entities: Path | None, again: bool) -> None:
    """Import VOTES, as entity,attribute,yes,no or entity,attribute,vote. Makes KB if need be."""
    if votes is None and entities is None:
        raise click.UsageError("give a table of votes, --entities, or both")
    with askworld.YesRateKB(path, create=True) as kb:
        added = kb.add(votes, entities=entities, again=again)
        click.echo(
            f"Added {added.votes:,} votes, {added.abstentions:,} abstentions, {added.entities:,} new entities"
            f" and {added.attributes:,} new attributes."
        )
        if added.repeated:
            click.echo(f"Left out {added.repeated:,} rows that were imported before; --again counts them again.")
        if kb.last_fit:
            click.echo("Votes count at once; `askworld votes fit` would renew the priors, and give new names theirs.")


@command.command()
@kb_argument
@click.option("--network", default="lowrank", show_default=True, metavar="NAME", help="Or the paper's ml, av or iav.")
@click.option("--encoding", default="raw", show_default=True, metavar="NAME", help="Of alien votes: raw, maj or prob.")
@click.option("--preset", default="small", show_default=True, metavar="NAME", help="Or paper, for the paper's sizes.")
@click.option("--zero-alien-votes", is_flag=True, help="The paper's ablation: train with them, score without.")
@click.option("--gold", type=PATH, help="Promise only what these entity,attribute,label rows confirm too.")
@click.option("--seed", default=0, show_default=True)
def fit(path: Path, **settings: Any) -> None:
    """Learn every pair's prior, and measure what precision the votes back."""
    with askworld.YesRateKB(path) as kb:
        result = kb.fit(**settings)
        click.echo(
            f"Fitted {result.entities:,} entities by {result.attributes:,} attributes on {result.voted_pairs:,} voted"
            f" pairs. Held-out log loss {result.loss:.3f}; base rates give {result.base_loss:.3f}."
        )
        _print_refusals(kb, {})


@command.command()
@kb_argument
@click.argument("attribute")
@click.option("--verdict", default="yes", show_default=True, metavar="NAME", help="Or no, unknown or all.")
@click.option("--entity", help="Show this entity's call, whatever it is.")
@rule_options
@json_option
def query(path: Path, attribute: str, verdict: str, entity: str | None, as_json: bool, **options: Any) -> None:
    """List the entities that have ATTRIBUTE, surest first."""
    from askworld.plugins.yesrate import PairCall

    with askworld.YesRateKB(path) as kb:
        if entity is None:
            _print_rows(PairCall._fields, kb.query(attribute, verdict=verdict, **options), as_json)
            _print_refusals(kb, options)
        else:
            _print_rows(PairCall._fields, [kb.lookup(entity, attribute, **options)], as_json)


@command.command()
@kb_argument
@click.option("-o", "--output", type=PATH, required=True, help="The CSV file to write.")
@rule_options
@click.option("--ray", metavar="ADDRESS", help="Score the pairs on this Ray cluster.")
def export(path: Path, output: Path, ray: str | None, **options: Any) -> None:
    """Write the call on every entity and attribute."""
    from askworld.cli.outputs import CALLS
    from askworld.jobs.cluster import mapping

    CALLS.check(output, path)
    with askworld.YesRateKB(path) as kb, mapping(ray) as mapped:
        counts = kb.export(output, map=mapped, **options)
        click.echo(f"Wrote {output}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items()) + ".")
        _print_refusals(kb, options)


@command.command("next")
@kb_argument
@click.option("-n", "--count", default=20, show_default=True, help="How many pairs.")
@click.option("--attribute", help="Only pairs of this attribute.")
@rule_options
@json_option
def next_(path: Path, count: int, attribute: str | None, as_json: bool, **options: Any) -> None:
    """List the pairs where one more vote is most likely to settle a call."""
    from askworld.plugins.yesrate import SuggestedVote

    with askworld.YesRateKB(path) as kb:
        _print_rows(SuggestedVote._fields, kb.next(count, attribute=attribute, **options), as_json)
        _print_refusals(kb, options)


@command.command()
@kb_argument
@click.argument("gold", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, help="Write an HTML report.")
@rule_options
@json_option
def evaluate(path: Path, gold: Path | None, output: Path | None, as_json: bool, **options: Any) -> None:
    """Check the fit on held-out votes and, given GOLD as entity,attribute,label, certify its precision."""
    from askworld.cli.outputs import REPORT

    if output:
        REPORT.check(output, path, gold)
    with askworld.YesRateKB(path) as kb:
        evaluation = kb.evaluate(gold, **options)
    click.echo(json.dumps(evaluation.to_dict()) if as_json else evaluation)
    if output:
        from askworld.report.votes import save_report

        save_report(evaluation, output)


def _print_rows(header: Sequence[str], rows: Sequence[Sequence[object]], as_json: bool) -> None:
    from askworld.data.tables import write_rows

    if as_json:
        sys.stdout.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    else:
        write_rows(sys.stdout, [header])
        write_rows(sys.stdout, ([round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows))


def _print_refusals(kb: "askworld.YesRateKB", options: dict[str, Any]) -> None:
    for refusal in kb.refusals(**options).values():
        click.echo(f"note: {refusal}; pairs that lean that way are unknown until their own votes settle them", err=True)
