"""Waiting for a resource that is down, and stopping the job if it does not come back."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import cycle

from askworld.core.answer import PollTrace
from askworld.core.errors import AskWorldError, listed
from askworld.core.resource import Request
from askworld.runtime.backoff import LONG_WAIT
from askworld.runtime.client import ResourceClient

PAUSES = (0, 0.25, 0.5, 1, 2, 4)  # before each test of a resource that is down
LONGEST_WAIT = 900.0  # for a rate limit or Retry-After

log = logging.getLogger("askworld")


async def await_resource(
    client: ResourceClient,
    tests: Sequence[Request],
    timeout: float,
    job: str,
    attempts: list[PollTrace] | None = None,
    *,
    is_needed: bool = False,
) -> None:
    """Return once the resource answers one of the `tests`, and stop the `job` if it will not soon.

    The calls are added to `attempts`. Unless the resource `is_needed`, the error says how to go on without it.
    """
    name, problem = client.resource.name, "no response"
    spare = None if is_needed else name
    for pause, request in zip(PAUSES, cycle(tests), strict=False):
        await asyncio.sleep(pause)
        if (wait := client.limiter.wait(client.now())) > LONGEST_WAIT:
            raise stopped(job, f"resource {name!r} takes no more calls for {wait / 60:,.0f} minutes", spare)
        if wait > LONG_WAIT:
            log.warning("waiting %.0f s for resource %r", wait, name)
        patience = max(timeout, 10 * client.resource.seconds)
        trace = await client.poll_once(request, patience, fresh=True, longest_wait=LONGEST_WAIT, attempts=attempts)
        if trace is None or trace.status == "ok":
            return
        problem = trace.error or problem
    raise stopped(job, f"resource {name!r} is failing ({problem})", spare)


def stopped(job: str, why: str, resource: str | None = None) -> AskWorldError:
    without = f", or add --without {listed([resource])} to plan around it" if resource else ""
    return AskWorldError(f"the {job} has stopped: {why}. No row is lost: run it again to go on{without}")
