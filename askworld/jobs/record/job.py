"""One run of `record`: plan, show the price, poll, report."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from askworld.certify.bound import what_labels_certify
from askworld.core.errors import ConfigError, PollError, QueryError, listed, unknown
from askworld.core.query import Budget, Precision, spending_cap
from askworld.core.resource import Resource
from askworld.data.files import PathLike
from askworld.data.labels import Label, read_labels
from askworld.data.tables import Table, TableSource
from askworld.jobs.record.folder import Folder, locked
from askworld.jobs.record.labels import drawn_negatives, fields_of, merged, training_counts
from askworld.jobs.record.plan import Plan, updated_terms
from askworld.jobs.record.polling import Polling, Tally
from askworld.jobs.record.preview import Preview, Summary, amount, estimates
from askworld.runtime import ResourceClient, SpendAccount, open_clients
from askworld.runtime.background import Background
from askworld.world.opening import declared_resources

SUSPICIOUS_SILENCE = 50  # polls

log = logging.getLogger("askworld")


def record(
    labels: TableSource,
    output: PathLike,
    config: PathLike | None = None,
    *,
    resources: Sequence[Resource] | None = None,
    draw_negatives: bool = False,
    total_spend: float | None = None,
    precision: Precision | None = None,
    concurrency: int = 16,
    timeout: float | str = 30.0,
    same_scores: Collection[str] = (),
    discard: Collection[str] = (),
    confirm: Callable[[Preview], bool] = lambda _: True,
) -> Summary:
    """Add the labels to the recording at `output`, and make the polls that it lacks.

    The resources are those of `config` (by default askworld.toml), or `resources`. `confirm` is shown the cost first,
    and if it returns False nothing is spent or written. `total_spend` caps all runs on this recording together.
    `concurrency` is for each resource, and `timeout` for each call. `precision` only adds to the preview.
    Of resources that were edited, those in `same_scores` keep their old polls, and those in `discard` lose them.
    """
    limits = _limits(timeout, concurrency, precision)
    spending_cap("total_spend", total_spend)
    sources, given = declared_resources(config, resources), read_labels(labels)
    _check_names(sources, same_scores)
    with locked(Path(output)) as folder:
        notes = _discard(folder, discard, sources)
        wanted = _all_labels(folder, given, "split" in Table(labels, ("label",), ("split",)).columns, notes)
        if draw_negatives and (drawn := drawn_negatives(wanted)):
            wanted += drawn
            notes.append(f"{len(drawn):,} negatives are drawn from other predicates; a few may in truth be positive.")
        notes.append(what_labels_certify(*training_counts(wanted), limits.precision))
        fields = fields_of(given, folder.fields(), folder.polled())
        plan = Plan(wanted, sources, folder.recording)
        with SpendAccount(total_spend, folder.ledger) as purse, Background(open_clients(sources, purse)) as gates:
            terms = updated_terms(folder.resources, sources, folder.recording, same_scores)
            preview = Preview(estimates(plan, concurrency), [*_plan_notes(plan, purse), *notes])
            if not confirm(preview):
                return Summary(preview, preview.total.calls)
            folder.describe(wanted, terms, fields)
            tallies = gates.wait(lambda: _poll(folder, plan, fields, limits, gates.value, purse))
    summary = Summary(preview, int(plan.due.sum()), tallies)
    _report_failures(summary, usable=bool(summary.answered or plan.answered_before))
    return summary


def _limits(timeout: float | str, concurrency: int, precision: Precision | None) -> Budget:
    try:
        return Budget.of(timeout, concurrency=concurrency, precision=precision)
    except QueryError as error:
        raise QueryError(str(error).replace("deadline", "timeout")) from None


def _check_names(sources: Sequence[Resource], same_scores: Collection[str]) -> None:
    if not (names := [source.name for source in sources]):
        raise ConfigError("there are no resources to record")
    if strays := [name for name in same_scores if name not in names]:
        raise ConfigError(unknown("resource", strays[0], names))


def _discard(folder: Folder, names: Collection[str], sources: Sequence[Resource]) -> list[str]:
    for name in set(names):
        folder.discard(name)
    notes = [f"Everything recorded from {listed(names)} is deleted."] if names else []
    if absent := [name for name in folder.resources if name not in {source.name for source in sources}]:
        notes.append(f"Recorded, but not declared now: {listed(absent)}. A model needs them unless you --discard them.")
    return notes


def _all_labels(folder: Folder, given: list[Label], splits_given: bool, notes: list[str]) -> list[Label]:
    labels = merged(folder.labels, given, splits_given=splits_given)
    if corrected := sum(old != new for old, new in zip(folder.labels, labels, strict=False)):
        notes.append(f"{corrected:,} of the recording's labels change to what the new table says.")
    return labels


def _plan_notes(plan: Plan, purse: SpendAccount) -> list[str]:
    notes = []
    if plan.answered_before:
        notes.append(f"{plan.answered_before:,} polls are already recorded, and are not paid for again.")
    if retried := int(plan.failed_before.sum()):
        notes.append(f"{retried:,} polls that failed before are tried again.")
    if (paid := len(plan.affordable(purse.left))) < (due := len(plan.affordable(math.inf))):
        notes.append(f"{amount(purse.left)} is left of the total spend: enough for {paid:,} of {due:,} instances.")
    if plan.unserved:
        notes.append(f"No resource is asked about {listed(plan.unserved)}; check the resources' `predicates`.")
    return notes


async def _poll(
    folder: Folder,
    plan: Plan,
    fields: Mapping[str, Mapping[str, str]],
    limits: Budget,
    gates: Mapping[str, ResourceClient],
    purse: SpendAccount,
) -> dict[str, Tally]:
    if not plan.due.any():
        return {}
    with folder.appending(plan.is_due) as appended:
        return await Polling(plan, fields, appended, int(limits.concurrency), limits.deadline).run(gates, purse)


def _report_failures(summary: Summary, *, usable: bool) -> None:
    """Warn of failed polls, and raise if they kept the run from finishing or left nothing to train on."""
    fatal = []
    for name, tally in summary.resources.items():
        if tally.answered >= SUSPICIOUS_SILENCE and not tally.opinions:
            log.warning("resource %r had no opinion in any of %d polls; check its settings", name, tally.answered)
        for cause, _ in tally.failures.most_common(1):
            problem = f"resource {name!r} failed {tally.failures.total():,} polls ({cause})"
            if tally.given_up or not usable:
                fatal.append(problem)
            else:
                log.warning("%s; the next run tries them again", problem)
    if fatal:
        raise PollError(f"{' and '.join(fatal)}; fix that and record again, which pays only for what is missing")
