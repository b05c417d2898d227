"""One run of `record`: plan, show the price, poll, report."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path

from askworld.core.catalog import Poll
from askworld.core.errors import ConfigError, DataError, PollError, QueryError, listed, unknown
from askworld.core.query import NO_FIELDS, Budget, Precision, call_limits, spending_cap
from askworld.core.question import Predicates
from askworld.core.recording import Recording
from askworld.core.resource import Request, Resource
from askworld.data.cells import Fields
from askworld.data.files import PathLike
from askworld.data.labels import NO_LABEL, Label
from askworld.data.tables import TableSource
from askworld.jobs.record.folder import RecordingFolder, locked
from askworld.jobs.record.labels import certifiable, certifiable_at_best, check_choices, fields_of, merged
from askworld.jobs.record.negatives import drawn_negatives, triples_of, without_known_facts
from askworld.jobs.record.plan import RecordPlan, updated_terms
from askworld.jobs.record.polling import PlanRunner, PollCounts
from askworld.jobs.record.preview import Preview, RecordSummary, amount, estimates
from askworld.jobs.record.reference import ReferenceLabels
from askworld.jobs.record.sample import Given, read_given, to_complete
from askworld.runtime.account import SpendAccount, open_account
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.client import ResourceClient
from askworld.runtime.lifetime import open_clients
from askworld.world.opening import declared_resources, questions_of

SUSPICIOUS_SILENCE = 50  # polls

log = logging.getLogger("askworld")


def record(
    labels: TableSource | None = None,
    output: PathLike = "recording",
    config: PathLike | None = None,
    *,
    resources: Sequence[Resource] | None = None,
    predicates: Predicates | None = None,
    label_from: str | None = None,
    sample: int | None = None,
    top_up: int | None = None,
    draw_negatives: bool = False,
    total_spend: float | None = None,
    precision: Precision | None = None,
    concurrency: int = 16,
    timeout: float | str = 30.0,
    same_scores: Collection[str] = (),
    discard: Collection[str] = (),
    confirm: Callable[[Preview], bool] = lambda _: True,
) -> RecordSummary:
    """Add the labels to the recording at `output`, and make the polls that it lacks.

    Args:
        labels: A table's path or a DataFrame, with the columns `instance`, `predicate` and `label`. Only a
            `top_up` needs none.
        output: The recording's folder, to make or grow.
        config: The file that declares the resources; by default askworld.toml.
        resources: The resources themselves, in place of a config.
        predicates: Those that are not yes/no, each with its choices, "any" for an open value, or a `Question`.
        label_from: A resource whose own recorded call gives each label that is blank or missing. A true label wins,
            in this run or a later one. Where it has no opinion there is no label, and the others are not polled.
        sample: Record only this many random instances of the table. A larger sample holds every smaller one.
        top_up: Complete only this many random instances of the recording, such as a log that has gaps.
        draw_negatives: Give each predicate as many no as yes: a relation by swapping objects, and any other from
            the instances of the other predicates.
        total_spend: A hard cap on all runs on this recording together.
        precision: Say in the preview whether there are enough labels to certify this.
        concurrency: The most calls in flight to one resource.
        timeout: For each call.
        same_scores: Resources that were edited, but whose scores mean the same.
        discard: Resources whose polls to delete, and to make anew if they are still declared.
        confirm: Is shown the cost first. If it returns False, nothing is spent or written.

    Raises:
        DataError: The labels cannot be read or learned from, or conflict with the recording; or the responses of
            `label_from` are no answers.
        ConfigError: A resource is declared wrongly, or was edited since it was recorded.
        PollError: A resource kept failing. What was answered is kept.
        QueryError: An option makes no sense, alone or with another.
    """
    limits = call_limits(timeout, concurrency, precision)
    _check_options(labels, label_from, sample, top_up, draw_negatives=draw_negatives)
    cap = spending_cap("total_spend", total_spend)
    sources = declared_resources(config, resources, predicates)
    _check_names(sources, [*same_scores, *([] if label_from is None else [label_from])])
    with locked(Path(output), questions_of(sources)) as folder:
        sources = [replace(source, questions=folder.questions) for source in sources]
        notes = _discard(folder, discard, sources)
        given = read_given(labels, folder, sample, notes, blanks=label_from is not None)
        wanted = _all_labels(folder, given, notes)
        fields = fields_of(given.labels, folder.fields(), folder.polled())
        stated = {label[:2] for label in given.labels if label.truth != NO_LABEL}
        drawn = folder.drawn - stated
        # A label that is stated is a true one, unless the table is just the recording's own.
        borrowed = {key: name for key, name in folder.borrowed.items() if key not in stated or folder.holds(labels)}
        wanted = without_known_facts(wanted, drawn, fields)
        if draw_negatives:
            drawn |= _add_negatives(wanted, fields, notes)
        reference = None
        if label_from is not None:
            resource = next(source for source in sources if source.name == label_from)
            wanted = _without_borrowed(wanted, borrowed, resource)
            reference = ReferenceLabels(resource, wanted, folder.recording)
        plan = _plan(folder, sources, wanted, given.sampled | {name for name, _ in drawn}, top_up, reference, notes)
        if reference is not None:
            notes += certifiable_at_best(reference.worth_polling(wanted), folder.questions, limits.precision)
            wanted, borrowed = reference.labels(), borrowed | reference.borrowed()
        elif top_up is None:
            notes += certifiable(wanted, limits.precision, is_relation=bool(triples_of(_yes_no(wanted)[:1], fields)))
        else:
            chosen = set(plan.instances)
            topped_up = [label for label in wanted if label.instance in chosen]
            notes += certifiable_at_best(topped_up, folder.questions, limits.precision)
        with open_account(cap, folder.ledger) as account, BackgroundLoop(open_clients(sources, account)) as clients:
            terms = updated_terms(folder.resources, sources, folder.recording, same_scores)
            plan.expect_prices(folder.recording, partial(_quote, clients.value, fields))
            preview = Preview(estimates(plan, concurrency), [*_plan_notes(plan, account), *notes])
            if not confirm(preview):
                return RecordSummary(preview, preview.total.calls)
            folder.describe(wanted, drawn, borrowed, terms, fields)
            spent_before = account.spent
            _expect_graded_scores(folder.recording, clients.value)
            try:
                tallies = clients.wait(lambda: _poll(folder, plan, fields, limits, clients.value, account, reference))
            finally:
                if reference is not None and not reference.fault:
                    folder.write_labels(reference.labels(), borrowed | reference.borrowed())
    if reference is not None:
        reference.check()
    if account.fault:
        raise DataError(f"{account.fault}; fix that and record again, which pays only for what is missing")
    outcome = [] if reference is None else reference.outcome()
    summary = RecordSummary(preview, int(plan.due.sum()), round(account.spent - spent_before, 9), tallies, outcome)
    _report_failures(summary, usable=bool(summary.answered or plan.answered_before))
    return summary


def _check_options(
    labels: TableSource | None, label_from: str | None, sample: int | None, top_up: int | None, *, draw_negatives: bool
) -> None:
    for name, count in ("sample", sample), ("top_up", top_up):
        if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or count < 1):
            raise QueryError(f"{name} must be a whole number of at least 1, not {count!r}")
    if top_up is None and labels is None:
        raise QueryError("give a table of labels, or --top-up N to complete a recording's own")
    if top_up is not None and (label_from is not None or sample is not None):
        raise QueryError("--top-up completes labelled instances; to label a sample, use --label-from with --sample")
    if draw_negatives and label_from is not None:
        raise QueryError("take the labels first, then draw negatives in a second run on the recording's labels.csv")


def _check_names(sources: Sequence[Resource], named: Collection[str]) -> None:
    if not (names := [source.name for source in sources]):
        raise ConfigError("there are no resources to record")
    if strays := [name for name in named if name not in names]:
        raise ConfigError(unknown("resource", strays[0], names))


def _discard(folder: RecordingFolder, names: Collection[str], sources: Sequence[Resource]) -> list[str]:
    for name in set(names):
        folder.discard(name)
    notes = [f"Everything recorded from {listed(names)} is deleted."] if names else []
    if absent := [name for name in folder.resources if name not in {source.name for source in sources}]:
        notes.append(f"Recorded, but not declared now: {listed(absent)}. A model needs them unless you --discard them.")
    return notes


def _all_labels(folder: RecordingFolder, given: Given, notes: list[str]) -> list[Label]:
    labels = merged(folder.labels, given.labels, splits_given=given.has_splits)
    check_choices(labels, folder.questions)
    if corrected := sum(old != new for old, new in zip(folder.labels, labels, strict=False)):
        notes.append(f"{corrected:,} of the recording's labels change to what the new table says.")
    return labels


def _without_borrowed(labels: list[Label], borrowed: dict[tuple[str, str], str], reference: Resource) -> list[Label]:
    """Blank the labels that were taken before, and remove them from `borrowed`: the reference may have changed."""
    return [
        label._replace(truth=NO_LABEL) if reference.serves(label.predicate) and borrowed.pop(label[:2], "") else label
        for label in labels
    ]


def _plan(
    folder: RecordingFolder,
    sources: Sequence[Resource],
    labels: list[Label],
    asked_for: set[str],
    top_up: int | None,
    reference: ReferenceLabels | None,
    notes: list[str],
) -> RecordPlan:
    if reference is not None:
        labels = reference.worth_polling(labels)
        asked_for = asked_for | {label.instance for label in labels if label.truth == NO_LABEL}
        notes += reference.outlook()
    if (some := to_complete(labels, asked_for, folder, top_up, notes)) is not None and folder.recording is not None:
        # A poll about another predicate is of no use if the rest of the log has none.
        own_only = {name for name, terms in folder.recording.resources.items() if not terms.cross_predicate}
        sources = [replace(each, cross_predicate=False) if each.name in own_only else each for each in sources]
    plan = RecordPlan(labels, sources, folder.recording, some)
    if reference is not None:
        reference.lead(plan)
    return plan


def _yes_no(labels: list[Label]) -> list[Label]:
    return [label for label in labels if isinstance(label.truth, bool)]


def _add_negatives(labels: list[Label], fields: dict[str, Fields], notes: list[str]) -> set[tuple[str, str]]:
    if drawn := drawn_negatives(_yes_no(labels), fields):
        labels += (label._replace(fields=Fields()) for label in drawn)
        fields |= {label.instance: Fields(label.fields) for label in drawn if label.fields}
        notes.append(f"{len(drawn):,} negatives are drawn from the true labels; a few may in truth be positive.")
    return {label[:2] for label in drawn}


def _quote(
    clients: Mapping[str, ResourceClient], fields: Mapping[str, Mapping[str, str]], poll: Poll, instance: str
) -> float | None:
    return clients[poll.resource].quote(Request(poll.predicate, instance, fields.get(instance, NO_FIELDS)))


def _plan_notes(plan: RecordPlan, account: SpendAccount) -> list[str]:
    notes = []
    if plan.answered_before:
        notes.append(f"{plan.answered_before:,} polls are already recorded, and are not paid for again.")
    if retried := int(plan.failed_before.sum()):
        notes.append(f"{retried:,} polls that failed before are tried again.")
    if (paid := len(plan.affordable(account.left))) < (due := len(plan.affordable(math.inf))):
        notes.append(f"{amount(account.left)} is left of the total spend: enough for {paid:,} of {due:,} instances.")
    if plan.unserved:
        notes.append(f"No resource is asked about {listed(plan.unserved)}; check the resources' `predicates`.")
    return notes


def _expect_graded_scores(recording: Recording | None, clients: Mapping[str, ResourceClient]) -> None:
    """Keep a source from adding a bare yes or no to the graded scores that it gave before."""
    for name in recording.graded_resources() & clients.keys() if recording is not None else ():
        clients[name].runner.source.expect_graded_scores()


async def _poll(
    folder: RecordingFolder,
    plan: RecordPlan,
    fields: Mapping[str, Mapping[str, str]],
    limits: Budget,
    clients: Mapping[str, ResourceClient],
    account: SpendAccount,
    reference: ReferenceLabels | None,
) -> dict[str, PollCounts]:
    if not plan.due.any():
        return {}
    with folder.appending(plan.is_due, None if reference is None else reference.hear) as appended:
        return await PlanRunner(plan, fields, appended, int(limits.concurrency), limits.deadline).run(clients, account)


def _report_failures(summary: RecordSummary, *, usable: bool) -> None:
    """Warn of failed polls, and raise if they kept the run from finishing or left nothing to train on."""
    fatal = []
    for name, tally in summary.resources.items():
        if tally.answered >= SUSPICIOUS_SILENCE and not tally.opinions:
            log.warning("resource %r had no opinion in any of %d polls; check its settings", name, tally.answered)
        for cause, _ in tally.failures.most_common(1):
            problem = f"resource {name!r} failed {tally.failures.total():,} polls ({cause})"
            if tally.given_up or not usable:
                fatal.append(problem)
            elif tally.refused == tally.failures.total():
                log.warning("%s; it refused those requests, so they give no evidence", problem)
            else:
                log.warning("%s; the next run tries them again", problem)
    if fatal:
        raise PollError(f"{' and '.join(fatal)}; fix that and record again, which pays only for what is missing")
