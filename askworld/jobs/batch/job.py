"""`askworld.batch`: a table of queries in, a file of answers out."""

import hashlib
import math
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Unpack

import msgspec
from threadpoolctl import threadpool_limits

from askworld.core.answer import Answer
from askworld.core.errors import ConfigError, unknown
from askworld.core.query import Budget, BudgetOptions, spending_cap
from askworld.core.question import Predicates, with_functions
from askworld.core.resource import Resource
from askworld.data.files import PathLike, check_writable, replacing
from askworld.data.recording_files import RecordingSource, find_tables, read_recording
from askworld.data.tables import TableSource
from askworld.jobs.batch.live import answer_live
from askworld.jobs.batch.output import AnswerWriter, format_of
from askworld.jobs.batch.queries import QueryTable
from askworld.jobs.cluster import connected, mapping
from askworld.jobs.journal import TABLE, Journal, check_unpaid, discard_progress
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.replaying import ReplayRunner
from askworld.jobs.summary import Summary
from askworld.model import Model, as_model
from askworld.progress import progress
from askworld.runtime.account import SpendAccount
from askworld.runtime.background import BackgroundLoop
from askworld.runtime.pauses import short_collections
from askworld.world.opening import declared_resources, questions_of
from askworld.world.opening import open as open_world
from askworld.world.steering import Steering


class BatchSettings(NamedTuple):
    model: Model
    queries: TableSource
    output: Path
    budget: Budget
    total_spend: float
    overwrite: bool
    ray: str | None
    without: Collection[str]
    copy: Path  # where to keep the queries meanwhile


def batch(
    model: Model | PathLike,
    queries: TableSource,
    output: PathLike | None = None,
    *,
    config: PathLike | None = None,
    resources: Sequence[Resource] | None = None,
    predicates: Predicates | None = None,
    replay: RecordingSource | None = None,
    total_spend: float | None = None,
    overwrite: bool = False,
    ray: str | None = None,
    without: Collection[str] = (),
    **budget: Unpack[BudgetOptions],
) -> Summary:
    """Answer every row of a table, in order and in bounded memory. A live batch that was stopped goes on where it was.

    Args:
        model: A model's file, or what `train` returned.
        queries: A table's path or a DataFrame, with the columns `instance` and `predicate`. Others are fields.
        output: A .jsonl or .csv file. Without one, the answers come back in `Summary.answers`.
        config: The file that declares the resources; by default askworld.toml.
        resources: The resources themselves, in place of a config.
        predicates: As for `open`.
        replay: A recording to poll in place of the resources, for free.
        total_spend: A hard cap on all runs of this batch together, spread over its rows.
        overwrite: Start again, discarding answers that were paid for.
        ray: The address of a Ray cluster to run on.
        without: Resources to plan around, such as one that will be down for long.
        **budget: Each query's; see `BudgetOptions`.

    Raises:
        DataError: The table cannot be read, or the output holds something else.
        QueryError: The budget makes no sense, or no verdict could be certified under it.
        AskWorldError: The resources failed, and the batch stopped where it can go on.
    """
    if replay is not None and (config or resources):
        raise ConfigError("a replay polls the recording, so it takes no config or resources")
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "answers.jsonl") if output is None else Path(output)
        format_of(path)
        recorded = find_tables(Path(replay)) if isinstance(replay, str | os.PathLike) else {}
        check_writable(path, model, queries, *recorded.values())
        limits = Budget.of(**budget), spending_cap("total_spend", total_spend)
        job = BatchSettings(as_model(model), queries, path, *limits, overwrite, ray, without, Path(scratch, "queries"))
        if strays := [name for name in without if name not in job.model.catalog.resources]:
            raise ConfigError(unknown("resource", strays[0], job.model.catalog.resources))
        summary = (
            _live(job, declared_resources(config, resources, predicates)) if replay is None else _replay(job, replay)
        )
        if output is None:
            summary.answers = msgspec.json.Decoder(Answer).decode_lines(path.read_bytes())
        return summary


def _replay(job: BatchSettings, source: RecordingSource) -> Summary:
    if not job.overwrite:
        check_unpaid(job.output)
    job = job._replace(model=job.model.for_replaying(recording := read_recording(source)))
    recording = recording.aligned(job.model.catalog)
    queries = QueryTable(job.queries, job.copy, job.model.catalog.predicate_number, recording.instance_number)
    format, summary, account = format_of(job.output)(queries.others), Summary(), SpendAccount(job.total_spend)
    with (
        mapping(job.ray) as mapped,
        short_collections(),
        threadpool_limits(1),  # as on a worker; more threads only spin on matrices this small
        replacing(job.output) as scratch,
        scratch.open("wb") as stream,
        progress(None, "replaying", total=queries.askable, unit="row") as bar,
    ):
        stream.write(format.header)
        to_ask, to_write = tee(queries)
        writer = AnswerWriter(to_write, format, stream.write, summary)
        steering = Steering(job.model, recording.resources)
        steering.lacks_resources = bool(job.without)
        runner = ReplayRunner(job.model, recording, steering.monitor, account, mapped)
        runner.available &= [poll.resource not in job.without for poll in recording.catalog.polls]
        instance, predicate = recording.instance_number, recording.catalog.predicate_number
        numbered = ((instance(row.instance), predicate(row.predicate)) for row in to_ask if not row.fault)
        for answers in answer_in_blocks(numbered, queries.askable, runner, steering, job.budget):
            writer.add(answers)
            bar.update(len(answers))
        writer.finish()
    discard_progress(job.output)
    summary.note_changes(steering.monitor)
    summary.spent = round(account.spent, 9)
    return summary


def _live(job: BatchSettings, resources: Sequence[Resource]) -> Summary:
    queries = QueryTable(job.queries, job.copy, job.model.catalog.predicate_number)
    format = format_of(job.output)(queries.others)
    identity = {TABLE: queries.digest.hexdigest(), "model": _digest(job.model), "budget": repr(job.budget)}
    with Journal(job.output, identity, job.overwrite) as journal, ExitStack() as stack:
        summary = journal.checkpoint.summary
        summary.resumed = summary.rows + journal.count_noted()
        if summary.rows == queries.count:
            return summary
        if job.ray is not None:
            stack.enter_context(connected(job.ray))
            from askworld.jobs.workers import on_workers

            questions = with_functions(job.model.catalog.questions, questions_of(resources))
            resources = stack.enter_context(on_workers([replace(each, questions=questions) for each in resources]))
        cap = journal.checkpoint.ledger_start + job.total_spend if job.total_spend < math.inf else None
        opening = open_world(job.model, resources=resources, total_spend=cap, ledger=journal.ledger)
        opened = stack.enter_context(BackgroundLoop(opening))
        opened.value.steering.lacks_resources = bool(job.without)
        for name in job.without:
            opened.value.engine.leave_out(name)
        answer_live(opened, queries, journal, format, job.budget)
        return summary


def _digest(model: Model) -> str:
    with TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "model"))
        return hashlib.sha256(path.read_bytes()).hexdigest()
