"""`askworld.batch`: a table of queries in, a file of answers out."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Unpack

import msgspec
from threadpoolctl import threadpool_limits

from askworld.core.answer import Answer
from askworld.core.errors import ConfigError, QueryError
from askworld.core.query import Budget, BudgetOptions, spending_cap
from askworld.core.resource import Resource
from askworld.data.files import PathLike, check_writable, replacing
from askworld.data.recording_files import RecordingSource, find_tables, read_recording
from askworld.data.tables import TableSource
from askworld.jobs.batch.formats import format_of
from askworld.jobs.batch.live import Live
from askworld.jobs.batch.queries import Queries, Row
from askworld.jobs.batch.replayed import Replayed
from askworld.jobs.cluster import connected, mapping
from askworld.jobs.journal import Journal, check_unpaid, discard_progress
from askworld.jobs.loop import run_blocks
from askworld.jobs.summary import Summary
from askworld.model import Model, as_model
from askworld.progress import progress
from askworld.runtime.pauses import short_collections
from askworld.world.opening import declared_resources
from askworld.world.opening import open as open_world
from askworld.world.steering import Steering


class Job(NamedTuple):
    model: Model
    queries: TableSource
    output: Path
    budget: Budget
    total_spend: float
    overwrite: bool
    ray: str | None


def batch(
    model: Model | PathLike,
    queries: TableSource,
    output: PathLike | None = None,
    *,
    config: PathLike | None = None,
    resources: Sequence[Resource] | None = None,
    replay: RecordingSource | None = None,
    total_spend: float | None = None,
    overwrite: bool = False,
    ray: str | None = None,
    **budget: Unpack[BudgetOptions],
) -> Summary:
    """Answer every row of `queries`, in order, into a .jsonl or .csv file; with no `output`, into `Summary.answers`.

    The polls go to the resources of `config` (by default askworld.toml), to `resources`, or to the recording `replay`.
    A live batch that was stopped goes on where it was when called again, and `total_spend` covers all its runs.
    """
    if replay is not None and (config or resources):
        raise ConfigError("a replay polls the recording, so it takes no config or resources")
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "answers.jsonl") if output is None else Path(output)
        format_of(path)
        recorded = find_tables(Path(replay)) if isinstance(replay, str | os.PathLike) else {}
        check_writable(path, model, queries, *recorded.values())
        limits = Budget.of(**budget), spending_cap("total_spend", total_spend)
        job = Job(as_model(model), queries, path, *limits, overwrite, ray)
        summary = _live(job, config, resources) if replay is None else _replay(job, replay)
        if output is None:
            summary.answers = msgspec.json.Decoder(Answer).decode_lines(path.read_bytes())
        return summary


def _replay(job: Job, source: RecordingSource) -> Summary:
    if not job.overwrite:
        check_unpaid(job.output)
    recording = read_recording(source).aligned(job.model.catalog)
    queries = Queries(job.queries, job.model.catalog.predicate_number, recording.instance_number)
    format = format_of(job.output)(queries.others)
    with (
        mapping(job.ray) as mapped,
        short_collections(),
        threadpool_limits(1),  # as on a worker; more threads only spin on matrices this small
        replacing(job.output) as scratch,
        scratch.open("wb") as stream,
        progress(None, "replaying", total=queries.count, unit="row") as bar,
    ):

        def keep(rows: Sequence[Row], answers: Sequence[Answer]) -> None:
            stream.write(format.encode(rows, answers))
            bar.update(len(rows))

        stream.write(format.header)
        driver = Replayed(job.model, recording, mapped, job.total_spend, keep)
        run_blocks(queries, driver, job.budget, job.total_spend)
    discard_progress(job.output)
    return driver.summary


def _live(job: Job, config: PathLike | None, resources: Sequence[Resource] | None) -> Summary:
    resources = declared_resources(config, resources)
    queries = Queries(job.queries, job.model.catalog.predicate_number)
    format = format_of(job.output)(queries.others)
    identity = {"table of queries": queries.digest(), "model": _digest(job.model), "budget": repr(job.budget)}
    with Journal(job.output, identity, job.overwrite) as journal, ExitStack() as stack:
        summary = journal.checkpoint.summary
        summary.resumed = summary.rows + journal.count_noted()
        if summary.rows == queries.count:
            return summary
        if job.ray is not None:
            stack.enter_context(connected(job.ray))
            from askworld.jobs.workers import on_workers

            resources = stack.enter_context(on_workers(resources))
        cap = journal.checkpoint.ledger_start + job.total_spend if job.total_spend < math.inf else None
        world = stack.enter_context(open_world(job.model, resources=resources, total_spend=cap, ledger=journal.ledger))
        if why := Steering(job.model, world.terms).why_no_verdict(job.budget):
            raise QueryError(f"every verdict would be unknown, so nothing was polled: {why}")
        stack.enter_context(closing(journal.begin(format.header)))
        bar = stack.enter_context(progress(None, "asking", total=queries.count - summary.rows, unit="row"))
        # Under a precision, a block's verdicts depend on all of its rows.
        early = job.budget.precision is None and job.budget.base_rate is None
        run_blocks(queries, Live(world, queries, journal, format, early, bar.update), job.budget, job.total_spend)
        return summary


def _digest(model: Model) -> str:
    with TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "model"))
        return hashlib.sha256(path.read_bytes()).hexdigest()
