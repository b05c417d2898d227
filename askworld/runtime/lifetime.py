"""Starting resources, and stopping them."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from numbers import Real

from askworld.core.errors import ConfigError
from askworld.core.resource import Resource
from askworld.runtime.account import SpendAccount
from askworld.runtime.client import ResourceClient
from askworld.runtime.forks import closed_by_parent
from askworld.runtime.identity import key_maker
from askworld.runtime.quota import open_quota


@asynccontextmanager
async def open_clients(
    resources: Sequence[Resource], account: SpendAccount | None = None, share: float = 1.0
) -> AsyncIterator[dict[str, ResourceClient]]:
    """Start resources, and stop them afterwards. `share` is this process's part of their declared limits."""
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise ConfigError(f"share must be above 0 and at most 1, such as 0.25 for one of four processes, not {share!r}")
    account = account or SpendAccount()
    clients = {resource.name: ResourceClient(resource, account, share) for resource in resources}
    async with AsyncExitStack() as started:
        started.enter_context(closed_by_parent(started))
        for client in clients.values():
            await started.enter_async_context(client.runner)
            client.key_of = key_maker(client.runner.source.reads())
            if client.limiter.rate is not None and (quota := open_quota(client.resource)) is not None:
                client.limiter.rate.quota = quota
                started.callback(quota.close)
            started.callback(client.limiter.close)
        yield clients
        await hear_out(clients.values())


async def hear_out(clients: Iterable[ResourceClient]) -> None:
    """Wait a while for the real prices of calls that no poll waits for, so that the total settles."""
    await asyncio.gather(*(client.unawaited.hear_out() for client in clients))
