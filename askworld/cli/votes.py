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
@click.option("--attribute", metavar="NAME", help="What the votes are about, if the table has no such column.")
@click.option("--voter-column", metavar="NAME", help="The column that names the voter, if it has an unusual heading.")
@click.option("--overlap", is_flag=True, help="The table overlaps earlier ones: add only the votes that a pair lacks.")
@click.option("--again", is_flag=True, help="The votes are all new, however they look.")
def add(path: Path, votes: Path | None, entities: Path | None, **options: Any) -> None:
    """Import what is new in VOTES. Makes KB if need be.

    VOTES is entity,attribute,vote with a voter and a time if you have them, entity,attribute,yes,no, or
    task,worker,label.
    """
    if votes is None and entities is None:
        raise click.UsageError("give a table of votes, --entities, or both")
    with askworld.YesRateKB(path, create=True) as kb:
        added = kb.add(votes, entities=entities, **options)
        click.echo(
            f"Added {added.votes:,} votes, {added.abstentions:,} abstentions, {added.entities:,} new entities"
            f" and {added.attributes:,} new attributes."
        )
        if added.voter_column:
            click.echo(f"The column {added.voter_column!r} names the voters, of whom {added.voters:,} are new.")
        elif added.votes:
            click.echo("The votes are anonymous. If a column names the voter, give it as --voter-column.")
        if added.repeated:
            click.echo(f"Left out {added.repeated:,} that were imported before.")
        if added.superseded:
            click.echo(f"A voter counts once on a pair, by their latest vote, which leaves out {added.superseded:,}.")
        if kb.last_fit:
            click.echo("Votes count at once; `askworld votes fit` would renew the priors, and give new names theirs.")


@command.command()
@kb_argument
@json_option
def imports(path: Path, as_json: bool) -> None:
    """List the imports, oldest first."""
    from askworld.plugins.yesrate import Import

    with askworld.YesRateKB(path) as kb:
        _print_rows(Import._fields, kb.imports(), as_json)


@command.command()
@kb_argument
@json_option
def voters(path: Path, as_json: bool) -> None:
    """List the voters with their weights and the evidence, the least trusted first."""
    from askworld.plugins.yesrate import Voter

    with askworld.YesRateKB(path) as kb:
        _print_rows(Voter._fields, found := kb.voters(), as_json)
    if not found:
        click.echo("note: no vote names its voter", err=True)
    elif new := sum(voter.kind == "new" and voter.votes > 0 for voter in found):
        click.echo(f"note: {new:,} voters are yet to be weighed; `askworld votes fit` does that", err=True)


@command.command()
@kb_argument
@click.option("--import", "number", type=int, metavar="N", help="Undo this import; `votes imports` lists them.")
@click.option("--voter", "names", multiple=True, metavar="NAME", help="Stop counting this voter, in later imports too.")
def remove(path: Path, number: int | None, names: tuple[str, ...]) -> None:
    """Remove an import or a voter. A fit that learned from them goes too."""
    if (number is None) == (not names):
        raise click.UsageError("give either --import or --voter")
    with askworld.YesRateKB(path) as kb:
        had_fit = kb.last_fit is not None
        try:
            if number is not None:
                click.echo(f"Removed import {number}, and {kb.remove_import(number):,} votes that no other import has.")
            for name in names:
                click.echo(
                    f"Removed {name!r}, with {kb.remove_voter(name):,} votes; `askworld votes restore` undoes that."
                )
        finally:
            if had_fit and kb.last_fit is None:
                click.echo("The fit had learned from what was removed, and is dropped. Run `askworld votes fit`.")


@command.command()
@kb_argument
@click.option("--voter", "name", required=True, metavar="NAME", help="The voter.")
def restore(path: Path, name: str) -> None:
    """Take back a voter who was removed."""
    with askworld.YesRateKB(path) as kb:
        click.echo(f"Restored {name!r}, with {kb.restore_voter(name):,} votes; the next fit weighs them.")


@command.command()
@kb_argument
@click.option("--network", default="lowrank", show_default=True, metavar="NAME", help="Or the paper's ml, av or iav.")
@click.option("--encoding", default="raw", show_default=True, metavar="NAME", help="Of alien votes: raw, maj or prob.")
@click.option("--preset", default="small", show_default=True, metavar="NAME", help="Or paper, for the paper's sizes.")
@click.option("--zero-alien-votes", is_flag=True, help="The paper's ablation: train with them, score without.")
@click.option("--gold", type=PATH, help="Promise only what these entity,attribute,label rows confirm too.")
@click.option("--seed", default=0, show_default=True)
def fit(path: Path, **settings: Any) -> None:
    """Weigh the voters, learn every pair's prior, and measure what precision the votes back."""
    with askworld.YesRateKB(path) as kb:
        result = kb.fit(**settings)
        click.echo(
            f"Fitted {result.entities:,} entities by {result.attributes:,} attributes on {result.voted_pairs:,} voted"
            f" pairs. Held-out log loss {result.loss:.3f}; base rates give {result.base_loss:.3f}."
        )
        if result.voters:
            click.echo(
                f"Discounted {result.discounted_voters:,} of {result.voters:,} voters; see `askworld votes voters`."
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
            _print_rows(PairCall._fields, found := kb.query(attribute, verdict=verdict, **options), as_json)
            if not found:
                click.echo(f"note: {kb.why_empty(attribute, verdict=verdict, **options)}", err=True)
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
    """List the pairs where one more vote is most likely to settle a call, evenly over attributes."""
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
