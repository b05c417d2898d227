"""Checking a resource against what the runtime expects of it, by making a few real polls."""

import asyncio
import dataclasses
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from statistics import median
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

from askworld.core.answer import PollTrace
from askworld.core.errors import ConfigError, QueryError, listed, unknown
from askworld.core.question import Predicates, Proposal, as_questions
from askworld.core.resource import Request, Resource, Source
from askworld.data.queries import QueryLike, as_query, each_item
from askworld.data.tables import TableSource
from askworld.plugins.function import as_resource
from askworld.plugins.http import Http
from askworld.report.wording import duration
from askworld.runtime.client import ResourceClient
from askworld.runtime.lifetime import open_clients
from askworld.runtime.outcome import describe
from askworld.testing.findings import Finding, Report
from askworld.testing.watching import AsyncSourceMonitor, SourceMonitor, stalls, watch

LEAST_POLLS, MOST_POLLS = 3, 5
STALL_SECONDS = 0.02
CANCEL_SECONDS = 0.25
# A measured time may be twice the declared one, and this much more for the check's own overhead.
SLACK_SECONDS = 0.02
ALPHABETS = ascii_lowercase, ascii_uppercase, digits
SCRAMBLE = str.maketrans("".join(ALPHABETS), "".join(signs[7:] + signs[:7] for signs in ALPHABETS))


class SamplePoll(NamedTuple):
    request: Request
    trace: PollTrace
    stall: float  # the longest time for which it held the loop, if that was too long


async def check_resource(
    resource: Resource,
    queries: Iterable[QueryLike] | TableSource,
    *,
    predicates: Predicates | None = None,
    timeout: float = 30.0,
) -> Report:
    """Start the resource, poll it about up to five of the queries, cancel one more poll, and stop it.

    The polls are real, cost what they cost, and keep to the resource's rate limit. Each gets `timeout` seconds.
    `predicates` declares those that are not yes/no, as for `record`; a resource from a config knows them already.
    """
    resource = dataclasses.replace(
        as_resource(resource), questions={**resource.questions, **as_questions(predicates or {})}
    )
    assert isinstance(resource.source, Source)
    requests, report = _requests(resource, queries), Report(resource.name)
    watched = watch(resource.source, batched=resource.batch_size > 1)
    tasks_before = asyncio.all_tasks()
    try:
        plain = dataclasses.replace(resource, source=watched, retries=0, cache_size=0, batch_wait=0)
        async with open_clients([plain]) as clients:
            await ContractCheck(clients[resource.name], watched, report, timeout).run(requests)
            report.findings.append(_fingerprint(resource))
            report.polls, report.spent = clients[resource.name].calls_wanted, clients[resource.name].account.spent
    except ConfigError as error:
        report.findings.append(Finding("start", "fail", str(error).removeprefix(f"resource {resource.name!r}: ")))
    else:
        report.findings.append(await _stopped(watched, tasks_before))
    return report


@dataclasses.dataclass
class ContractCheck:
    client: ResourceClient
    watched: SourceMonitor
    report: Report
    timeout: float

    async def run(self, requests: Sequence[Request]) -> None:
        samples: list[SamplePoll] = []
        # Only a JSON API has a form of its own for a miss, which the queries may never show.
        tries_a_miss = isinstance(self.watched.source, Http)
        for request in requests[: MOST_POLLS - tries_a_miss]:
            samples.append(await self._sample(request))
            if not self._can_go_on(samples):
                break
        resource, findings = self.client.resource, self.report.findings
        findings += _types(samples), *_choices(samples, resource)
        if answered := [sample for sample in samples if sample.trace.status == "ok"]:
            findings += _seconds(answered, resource), _price(self.watched.prices, self.client), _blocking(samples)
            if tries_a_miss and self._can_go_on(samples) and all(sample.trace.scores for sample in answered):
                findings.append(_misses(await self._sample(_made_up(answered[0].request))))
            if self._can_go_on(samples):
                findings.append(await self._cancel(max(answered, key=lambda sample: sample.trace.seconds)))
            else:
                findings.append(Finding("cancel", "warn", "not tried, as another poll would have had to wait"))

    def _can_go_on(self, samples: Sequence[SamplePoll]) -> bool:
        return samples[-1].trace.status != "timeout" and self.client.limiter.wait(self.client.now()) <= self.timeout

    async def _sample(self, request: Request) -> SamplePoll:
        with stalls(STALL_SECONDS) as found:
            trace = await self.client.poll_once(request, self.timeout)
        assert trace is not None  # there is no total cap to refuse it
        return SamplePoll(request, trace, max(found, default=0.0))

    async def _cancel(self, slowest: SamplePoll) -> Finding:
        watched = self.watched
        if not isinstance(watched, AsyncSourceMonitor):
            return Finding("cancel", "ok", "a plain function runs in a thread, and is left to finish")
        watched.began.clear()
        polling = asyncio.create_task(self.client.poll_once(slowest.request, self.timeout))
        await watched.began.wait()
        task = watched.task
        assert task is not None
        await asyncio.sleep(min(slowest.trace.seconds / 10, 0.01))
        was_running = task.cancel()
        await asyncio.wait([task], timeout=CANCEL_SECONDS)
        polling.cancel()
        if not was_running:
            return Finding("cancel", "ok", "not tried, as the poll was over too soon")
        if task.cancelled():
            return Finding("cancel", "ok", "a cancelled poll ends at once")
        if task.done():
            return Finding("cancel", "fail", "the poll caught its cancel; let asyncio.CancelledError pass")
        return Finding("cancel", "fail", f"a cancelled poll went on for over {duration(CANCEL_SECONDS)}")


def _requests(resource: Resource, queries: Iterable[QueryLike] | TableSource) -> list[Request]:
    asked = map(as_query, each_item(queries))
    # A poll of scope `instance` is the same whatever the query's predicate.
    served = (query for query in asked if resource.scope == "instance" or resource.serves(query.predicate))
    requests = [
        Request(predicate if resource.scope == "predicate" else None, instance, fields)
        for predicate, instance, fields in islice(served, MOST_POLLS)
    ]
    if not requests:
        serves = listed(resource.predicates or ["any"])
        raise QueryError(f"resource {resource.name!r} needs a query to be checked with; its predicates: {serves}")
    return list(islice(cycle(requests), max(len(requests), LEAST_POLLS)))


def _made_up(request: Request) -> Request:
    """A request of the same form, about something that is unlikely to exist."""

    def scrambled(text: str) -> str:
        stem, dot, ending = text.rpartition(".")
        return stem.translate(SCRAMBLE) + dot + ending if stem else text.translate(SCRAMBLE)

    fields = {name: scrambled(text) for name, text in request.fields.items()}
    return Request(request.predicate, scrambled(request.instance), fields)


def _misses(sample: SamplePoll) -> Finding:
    if sample.trace.status == "ok":
        return Finding("misses", "ok", f"it answered about the made-up {_shown(sample.request)}")
    return Finding("misses", "fail" if sample.trace.maybe_miss else "warn", f"the made-up {_problem(sample)}")


def _problem(sample: SamplePoll) -> str:
    request, trace, _ = sample
    problem = trace.error if trace.status == "error" else f"no response in {duration(trace.seconds)}"
    return f"{_shown(request)}: {problem}"


def _types(samples: Sequence[SamplePoll]) -> Finding:
    failed = [sample for sample in samples if sample.trace.status != "ok"]
    for sample in failed:
        if len(failed) == len(samples) or sample.trace.maybe_miss or not sample.trace.refused_request:
            return Finding("types", "fail", _problem(sample))
    if failed:
        return Finding("types", "warn", f"it refused {len(failed)} of {len(samples)} requests: {_problem(failed[0])}")
    for request, trace, _ in samples:
        if trace.scores:
            score = trace.scores if request.predicate is None else trace.scores[request.predicate]
            return Finding("types", "ok", f"{_shown(request)} = {_opinion(score):.200}")
    return Finding("types", "warn", f"no opinion on any query, such as {_shown(samples[0].request)}; try one it knows")


def _opinion(score: object) -> str:
    if isinstance(score, Proposal):
        return repr(score.value) + ("" if score.confidence is None else f" ({score.confidence:.3g})")
    if isinstance(score, dict):
        return "{" + ", ".join(f"{name!r}: {_opinion(each)}" for name, each in score.items()) + "}"
    return ", ".join(map(_opinion, score)) if isinstance(score, list) else str(score)


def _choices(samples: Sequence[SamplePoll], resource: Resource) -> list[Finding]:
    """Nothing unless it proposed a value for a choice."""
    proposed = [
        (request, proposal.value, question)
        for request, trace, _ in samples
        for about, score in trace.scores.items()
        if isinstance(score, list) and (question := resource.questions.get(about)) and question.choices
        for proposal in score
    ]
    for request, value, question in proposed:
        if question.code(value) not in question.choices:
            problem = unknown("choice", value[:60], question.answers)
            return [Finding("choices", "warn", f"{_shown(request)}: {problem} (it helps only if it comes often)")]
    return [Finding("choices", "ok", "every value is one of the choices")] if proposed else []


def _seconds(samples: Sequence[SamplePoll], resource: Resource) -> Finding:
    measured = median(sample.trace.seconds for sample in samples)
    declared = median(resource.cost_of(sample.request.predicate).seconds for sample in samples)
    detail = f"measured {duration(measured)}, declared {duration(declared)}"
    if measured > 2 * declared + SLACK_SECONDS:
        return Finding("seconds", "fail", f"{detail}: it would be polled, and paid for, too late to help")
    if declared > 10 * measured + SLACK_SECONDS:
        return Finding("seconds", "warn", f"{detail}: it may be passed over under a deadline that it could meet")
    return Finding("seconds", "ok", detail)


def _price(reported: Sequence[tuple[Request, float]], client: ResourceClient) -> Finding:
    resource = client.resource
    for request, price in reported:
        quote = client.quote(request)
        ceiling = resource.cost_of(request.predicate).price if quote is None else quote
        if not 0 <= price <= ceiling:
            said = "declared" if quote is None else "quoted"
            return Finding("price", "fail", f"it reported {price:g}, but caps are kept by the {said} {ceiling:g}")
    most = f"at most {max(price for _, price in reported):g}" if reported else "no price of its own"
    return Finding("price", "ok", f"declared {resource.price:g}, and it reported {most}")


def _blocking(samples: Sequence[SamplePoll]) -> Finding:
    held = [sample.stall for sample in samples if sample.stall]
    if not held:
        return Finding("blocking", "ok", f"it never held the event loop for {duration(STALL_SECONDS)}")
    detail = f"{len(held)} of {len(samples)} polls held the event loop, for up to {duration(max(held))}"
    if len(held) < LEAST_POLLS:  # a lazy import, or a busy machine
        return Finding("blocking", "warn", f"{detail}; if the machine was idle, look for a blocking call")
    return Finding("blocking", "fail", f"{detail}, which makes every query late; await the work, or use plain `def`")


def _fingerprint(resource: Resource) -> Finding:
    try:
        first, second = resource.terms().fingerprint, resource.terms().fingerprint
    except Exception as error:
        return Finding("fingerprint", "fail", f"scoring_settings must return JSON values: {describe(error)}")
    if first != second:
        return Finding("fingerprint", "fail", "scoring_settings changes from one call to the next")
    if not first:
        return Finding("fingerprint", "warn", "no scoring_settings, so a model cannot tell when they change")
    return Finding("fingerprint", "ok", first)


async def _stopped(watched: SourceMonitor, tasks_before: set[asyncio.Task[object]]) -> Finding:
    if watched.stop_error:
        return Finding("stop", "fail", watched.stop_error)
    if left := asyncio.all_tasks() - tasks_before:
        _, left = await asyncio.wait(left, timeout=CANCEL_SECONDS)
    if left:
        # Only a warning, since other code on this loop, such as a test's server, may have started them.
        names = {getattr(task.get_coro(), "__qualname__", task.get_name()) for task in left}
        return Finding("stop", "warn", f"tasks still run after `stop`: {listed(sorted(names))}")
    return Finding("stop", "ok", "it left no task running")


def _shown(request: Request) -> str:
    return f"{request.predicate or ''}({request.instance!r:.60})"
