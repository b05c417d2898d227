"""Whether a query that would have to wait for one resource can turn to another."""

from collections.abc import Mapping

from askworld.certify.monitor import ChangeMonitor
from askworld.core.arrays import Bools
from askworld.core.catalog import Catalog
from askworld.runtime.client import ResourceClient
from askworld.runtime.live_query import LiveQuery
from askworld.runtime.pending_poll import PendingPoll


class Alternatives:
    """Answers that for the clients of one engine. `served` marks the polls that may be made at all."""

    def __init__(
        self, catalog: Catalog, clients: Mapping[str, ResourceClient], served: Bools, monitor: ChangeMonitor
    ) -> None:
        self._catalog, self._clients, self._served, self._monitor = catalog, clients, served, monitor
        self.shortest_wait = 0.0  # up to which a query waits all the same
        for client in clients.values():
            client.has_alternative = self.exists

    def exists(self, poll: PendingPoll, wait: float, now: float) -> bool:
        """Whether another resource has given the poll's query an opinion, or could before the wait is over."""
        live, own = poll.owner, poll.resource.name
        if not isinstance(live, LiveQuery) or wait <= self.shortest_wait:
            return False
        if any(trace.status == "ok" and trace.scores and trace.resource != own for trace in live.traces):
            return True
        flying = {other.resource.name for other in live.polls.values()}
        asked = {(trace.resource, trace.predicate) for trace in live.traces if trace.resource not in flying}
        out = {own, *live.unavailable, *self._monitor.changed}
        for (name, about), served in zip(self._catalog.polls, self._served.tolist(), strict=True):
            if served and about in (None, live.query.predicate) and name not in out and (name, about) not in asked:
                client = self._clients[name]
                seconds, price = client.resource.cost_of(about)
                affordable = name in flying or price <= live.account.left + poll.ceiling
                if affordable and not client.breaker.resting(now) and client.limiter.pause(now) + seconds < wait:
                    return True
        return False
