"""What the calls in flight would really cost, should the process be killed before they settle."""

from collections.abc import Callable


class UnsettledCalls:
    """One resource's requests that have reserved a ceiling, and have not ended.

    Attributes:
        on_change: Told each change in their excess: the part of their ceilings that is unlikely to be billed.
    """

    def __init__(self, *, tells_departure: bool) -> None:
        self.on_change: Callable[[float], None] | None = None
        self._tells_departure = tells_departure
        self._count = self._away = 0
        self._ceilings = self._excess = 0.0
        self._settled_prices = self._settled_ceilings = 0.0

    def add(self, ceiling: float) -> None:
        self._count += 1
        self._ceilings += ceiling
        self._report()

    def count_away(self, requests: int) -> None:
        """Take in that requests have left for the server or, if negative, that they are back."""
        self._away += requests
        self._report()

    def settle(self, ceiling: float, price: float | None) -> None:
        """A request has ended. Without a price, it stays at its ceiling."""
        self._count -= 1
        self._ceilings = self._ceilings - ceiling if self._count else 0.0
        self._settled_ceilings += ceiling
        self._settled_prices += ceiling if price is None else price
        self._report()

    def _report(self) -> None:
        if self.on_change is None:
            return
        billed = min(self._settled_prices / self._settled_ceilings, 1.0) if self._settled_ceilings else 1.0
        if self._tells_departure and self._count:
            billed *= self._away / self._count
        if (excess := self._ceilings * (1 - billed)) != self._excess:
            self.on_change(excess - self._excess)
            self._excess = excess
