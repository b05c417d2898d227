"""`askworld.match`: a table and a config in, and a trusted resource's answers out, with no labels."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from askworld.core.answer import Answer
from askworld.core.errors import ConfigError, DataError, QueryError, listed, unknown
from askworld.core.query import Budget, call_limits, checked_seed, checked_share, spending_cap
from askworld.core.question import Predicates
from askworld.core.recording import Recording
from askworld.core.resource import Resource
from askworld.data.files import PathLike, check_writable, replacing
from askworld.data.labels import predicate_key, two_spellings
from askworld.data.recording_files import RecordingSource, find_tables, read_recording
from askworld.data.tables import TableSource
from askworld.jobs.batch.output import format_of
from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.journal import TABLE, Journal, check_unpaid, discard_progress
from askworld.jobs.match.live import LivePoller
from askworld.jobs.match.preview import MatchPreview, preview
from askworld.jobs.match.replaying import ReplayPoller
from askworld.jobs.match.run import MatchRun, MatchSettings
from askworld.jobs.match.summary import MatchSummary
from askworld.jobs.record.preview import amount
from askworld.runtime.account import SpendAccount, open_account
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.lifetime import hear_out, open_clients
from askworld.training import train
from askworld.world.opening import declared_resources, questions_of


def match(
    queries: TableSource,
    output: PathLike | None = None,
    *,
    reference: str,
    agreement: float = 0.95,
    config: PathLike | None = None,
    resources: Sequence[Resource] | None = None,
    predicates: Predicates | None = None,
    replay: RecordingSource | None = None,
    total_spend: float | None = None,
    seed: int = 0,
    save_model: PathLike | None = None,
    concurrency: int = 16,
    timeout: float | str = 30.0,
    without: Collection[str] = (),
    overwrite: bool = False,
    confirm: Callable[[MatchPreview], bool] = lambda _: True,
) -> MatchSummary:
    """Answer every row of a table as one trusted resource would, for less, by learning when cheaper ones suffice.

    It needs no labels and no model. A live match that was stopped goes on where it was, and pays for nothing twice.

    Args:
        queries: A table's path or a DataFrame, with the columns `instance` and `predicate`. Others are fields.
        output: A .jsonl or .csv file. Without one, the answers come back in the summary's `answers`.
        reference: The resource whose answers are wanted.
        agreement: With 90% confidence, at least this share of all rows equal what the reference would have said.
        config: The file that declares the resources; by default askworld.toml.
        resources: The resources themselves, in place of a config.
        predicates: Those that are not yes/no, as for `record`.
        replay: A recording to poll in place of the resources, for free. It needs no labels.
        total_spend: A hard cap on all runs of this match together.
        seed: Fixes the order of the rows, and which are checked.
        save_model: Where to write a model for `open`. It takes some more calls, which the preview states.
        concurrency: The most calls in flight to one resource.
        timeout: For each call.
        without: Resources to leave out, such as one that is down.
        overwrite: Start again, discarding answers that were paid for.
        confirm: Is shown the cost first. If it returns False, nothing is spent or written.

    Returns:
        The counts of a batch, the bill beside the reference's, and the agreement that was shown.

    Raises:
        DataError: The table cannot be read, the output holds something else, or the reference gives no answers.
        ConfigError: There is no such reference, or a resource is declared wrongly.
        QueryError: A setting makes no sense.
        AskWorldError: A resource failed, or the total spend is too low. The match stopped where it can go on.
    """
    if replay is not None and (config or resources or predicates):
        raise ConfigError("a replay polls the recording, so it takes no config, resources or predicates")
    if reference in without:
        raise ConfigError(f"a match cannot do without its reference, {reference!r}")
    promise = reference, checked_share("agreement", agreement), spending_cap("total_spend", total_spend)
    limits = call_limits(timeout, concurrency)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "answers.jsonl") if output is None else Path(output)
        format_of(path)
        recorded = find_tables(Path(replay)) if isinstance(replay, str | os.PathLike) else {}
        check_writable(path, queries, *recorded.values())
        if save_model is not None:
            check_writable(save_model, queries, *recorded.values())
            if Path(save_model).resolve() == path.resolve():
                raise DataError(f"cannot write {path}: it is named for both the answers and the model")
        sample = None if save_model is None else Path(scratch, "sample")
        job = MatchSettings(queries, path, *promise, checked_seed(seed), without, overwrite, Path(scratch), sample)
        if replay is None:
            summary = _live(job, declared_resources(config, resources, predicates), limits, confirm)
        else:
            summary = _replay(job, read_recording(replay), confirm)
        if summary.rows and output is None:
            summary.answers = msgspec.json.Decoder(Answer).decode_lines(path.read_bytes())
        if summary.rows and sample and save_model:
            try:
                train(sample, seed=seed).save(save_model)
            except DataError as error:
                summary.note = f"every row is answered, but no model could be trained on them: {error}"
        return summary


def _replay(job: MatchSettings, recording: Recording, confirm: Callable[[MatchPreview], bool]) -> MatchSummary:
    if not job.overwrite:
        check_unpaid(job.output)
    catalog, sources = recording.catalog, _sources(job, recording.catalog.resources)
    served = {about for name, about in catalog.polls if name == job.reference}
    named = {*catalog.predicates, *catalog.questions, *(feature.predicate for feature in catalog.features)}
    find = partial(_check_predicate, job.reference, catalog.questions, named if None in served else served)
    table = QueryTable(job.queries, job.scratch / "queries", find, recording.instance_number)
    poller = ReplayPoller(recording, SpendAccount(job.cap))
    if not confirm(preview(job, table, poller, sources)):
        return MatchSummary(reference=job.reference)
    run = MatchRun(job, table, catalog.questions, poller, sources)
    summary = run.answer()
    with replacing(job.output) as scratch, scratch.open("wb") as stream:
        stream.write(run.format.header)
        run.write(stream.write, summary)
    discard_progress(job.output)
    summary.spent = round(poller.account.spent, 9)
    return summary


def _live(
    job: MatchSettings, resources: list[Resource], limits: Budget, confirm: Callable[[MatchPreview], bool]
) -> MatchSummary:
    named, questions = {resource.name: resource for resource in resources}, questions_of(resources)
    sources = _sources(job, named)
    find = partial(_check_predicate, job.reference, questions, named[job.reference].predicates)
    table = QueryTable(job.queries, job.scratch / "queries", find)
    identity = {TABLE: table.digest.hexdigest(), "command": "match", "seed": str(job.seed)}
    with Journal(job.output, identity, job.overwrite, keeps_results=True) as journal, ExitStack() as stack:
        start = journal.checkpoint.ledger_start
        account = stack.enter_context(open_account(start + job.cap, journal.ledger))
        used = [named[name] for name in (*sources, job.reference)]
        opened = stack.enter_context(BackgroundLoop(open_clients(used, account)))
        poller = LivePoller(opened, account, journal, job.reference, limits)
        shown = preview(job, table, poller, sources)
        if spent := account.spent - start:
            shown.notes.append(f"Earlier runs spent {amount(spent)}, on polls that are not paid for again.")
        if edited := poller.edited():
            shown.notes.append(f"The settings of {listed(edited)} have changed since, so those polls are made anew.")
        if not confirm(shown):
            return MatchSummary(reference=job.reference)
        run = MatchRun(job, table, questions, poller, sources)
        stack.enter_context(closing(journal.begin(run.format.header)))
        poller.begin()
        summary = run.answer()
        opened.wait(lambda: hear_out(opened.value.values()))
        journal.rewind(run.format.header)
        run.write(journal.write, summary)
        journal.commit(journal.checkpoint.steering or {}, 0)
        summary.spent = round(account.spent - start - journal.excess.earlier, 9)
        return summary


def _sources(job: MatchSettings, names: Collection[str]) -> list[str]:
    if strays := [name for name in (job.reference, *job.without) if name not in names]:
        raise ConfigError(unknown("resource", strays[0], names))
    return [name for name in names if name != job.reference and name not in job.without]


def _check_predicate(
    reference: str, questions: Collection[str], served: Collection[str | None] | None, name: str
) -> None:
    """There is no model to know the predicates, and a misspelt choice would be asked as yes/no."""
    for declared in questions:
        if name != declared and predicate_key(name) == predicate_key(declared):
            raise QueryError(two_spellings("predicate", name, declared))
    if served is not None and name not in served:
        raise QueryError(f"the reference {reference!r} is not asked about {name!r}")
