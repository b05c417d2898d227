"""What makes two polls of one resource the same."""

from collections.abc import Callable, Collection
from itertools import chain

from askworld.core.resource import Request

Subject = str | tuple[str | None, ...]  # what a source is asked about: the instance, fields, or both
PollKey = tuple[Subject, str | None]  # with the predicate


def key_maker(reads: Collection[str] | None) -> Callable[[Request], PollKey]:
    """A function from a request to its key, for a source that `reads` these parts of it, or with None all of them."""
    if reads is None:
        return lambda request: ((request.instance, *chain(*request.fields.items())), request.predicate)
    names = sorted({*reads} - {"instance", "predicate"})
    if not names:
        return lambda request: (request.instance, request.predicate)
    reads_instance = "instance" in reads

    def key(request: Request) -> PollKey:
        instance = request.instance if reads_instance else None
        return (instance, *names, *map(request.fields.get, names)), request.predicate

    return key
