"""What one reply of a JSON API was billed."""

import math
from collections.abc import Callable, Mapping

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Opinion, Priced
from askworld.plugins.remote.json_paths import JsonPath
from askworld.plugins.remote.responses import HttpResponse, ServiceError

Bill = Callable[[HttpResponse, Opinion | PollError], float | None]


class ReplyPrices:
    """The prices of an API that does not bill every call alike. The arguments are the keys of `Http`."""

    def __init__(self, miss_price: float | None, billed: str | None) -> None:
        if miss_price is not None and amount(miss_price) is None:
            raise ConfigError(f"key 'miss_price' must be a finite number of zero or more, not {miss_price!r}")
        self._miss_price = miss_price
        self._billed = None if billed is None else JsonPath("billed", billed)

    def billed(self, reply: HttpResponse) -> float | None:
        """The amount that the reply itself gives, if any."""
        return None if self._billed is None else amount(self._billed.find(reply.document()))

    def of(self, reply: HttpResponse, result: Opinion | PollError) -> float | None:
        """The reply's price, or None for the declared one."""
        if (billed := self.billed(reply)) is not None:
            return billed
        if isinstance(result, ServiceError):
            return self._miss_price if self._billed is None else 0.0
        # A reply that could not be read may have been a hit.
        return self._miss_price if is_miss(result) else None


def priced(reply: HttpResponse, read: Callable[[], Opinion], bill: Bill) -> Opinion | Priced:
    """Read a reply, and put its price on the opinion or on the failure."""
    try:
        opinion = read()
    except PollError as failure:
        if failure.price is None:
            failure.price = bill(reply, failure)
        raise
    price = bill(reply, opinion)
    return opinion if price is None else Priced(opinion, price)


def amount(value: object) -> float | None:
    """A finite number of zero or more, which may come as text. None if it is anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf else None


def is_miss(result: object) -> bool:
    """Whether an opinion, with or without its price, holds no score."""
    result = result.opinion if isinstance(result, Priced) else result
    return all(map(is_miss, result.values())) if isinstance(result, Mapping) else result is None
