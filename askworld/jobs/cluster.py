"""Running work on a Ray cluster that is already up."""

import logging
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from askworld.core.errors import AskWorldError, ConfigError

# How often one piece of work is started again after its worker died.
RETRIES = 10

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def mapping(address: str | None) -> Iterator[Map]:
    """A lazy, ordered `map`: the built-in one, or with an address one that runs on Ray.

    The function travels to each worker once, so let it carry what the items share, as `functools.partial` does.
    It must have no side effects, since an item whose worker dies is run again.
    """
    if address is None:
        yield map
    else:
        with connected(address):
            yield _ray_map


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`, unless this process is already on one."""
    try:
        import ray
    except ImportError:
        raise ConfigError("running on Ray needs an extra: pip install 'askworld[ray]'") from None

    joining = not ray.is_initialized()
    try:
        if joining:
            _check_reachable(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise ConfigError(f"cannot join a Ray cluster at {address!r}: {error}") from None
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise (cause if isinstance(cause, AskWorldError) else AskWorldError(f"Ray failed: {cause!r}")) from error
    finally:
        if joining:
            ray.shutdown()


def cpu_count() -> int:
    """The CPUs of the cluster that was joined."""
    import ray

    resources: Callable[[], dict[str, float]] = ray.cluster_resources
    return max(1, int(resources().get("CPU", 0)))


def _check_reachable(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    from ray.util import get_node_ip_address

    if address == "auto":
        return
    place = urlsplit(address if "//" in address else f"//{address}")
    if not (place.hostname and place.port):
        raise ValueError("write HOST:PORT, or auto for the cluster on this machine")
    socket.create_connection((place.hostname, place.port), timeout=10).close()
    if place.hostname in ("localhost", "127.0.0.1", "::1") and not place.scheme:
        try:
            # Ray puts this machine's own address in the place of a loopback one.
            socket.create_connection((get_node_ip_address(), place.port), timeout=10).close()  # type: ignore[no-untyped-call]
        except OSError:
            raise ValueError("it listens on loopback alone; set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0") from None


def _ray_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    import ray

    call: Any = ray.remote(max_retries=RETRIES)(_call)
    # Inside a list, a reference reaches the worker unopened.
    shared = [ray.put(function)]
    tasks = (call.remote(shared, item) for item in items)
    running = deque(islice(tasks, 2 * cpu_count()))
    while running:
        result = ray.get(running.popleft())
        running.extend(islice(tasks, 1))
        yield result


def _call(shared: list[Any], item: Any) -> Any:
    return _fetched(shared[0])(item)


@lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    import ray

    return ray.get(reference)
