"""What polls really cost, beside what they are declared or quoted to cost at most."""

from typing import NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats


class Billing(NamedTuple):
    """For each poll. Amounts are in units of its declared price, so that they follow a config that changes it.

    A request with a quote q is expected to cost `base + slope × q`, and any other `usual`.
    """

    usual: Floats
    dearest: Floats  # at least 1: the most that a call cost, over its quote or else its declared price
    base: Floats
    slope: Floats

    @classmethod
    def as_declared(cls, polls: int) -> Self:
        return cls(np.ones(polls), np.ones(polls), np.zeros(polls), np.ones(polls))

    @classmethod
    def measure(cls, declared: Floats, prices: Floats, quotes: Floats | None, counted: Bools) -> Self:
        """From the `counted` calls' real prices and quotes, [instances, polls]. A quote is NaN where there was none."""
        billing = cls.as_declared(len(declared))
        for poll in np.flatnonzero(counted.any(axis=0) & (declared > 0)):
            price = prices[counted[:, poll], poll] / declared[poll]
            quote = np.full(len(price), np.nan) if quotes is None else quotes[counted[:, poll], poll] / declared[poll]
            billing.usual[poll] = price.mean()
            billing.dearest[poll] = np.max(price / np.where(quote > 0, quote, 1), initial=1)
            if (quoted := ~np.isnan(quote)).any():
                billing.base[poll], billing.slope[poll] = _line(quote[quoted], price[quoted])
        return billing


def _line(quote: Floats, price: Floats) -> tuple[float, float]:
    """The least-squares line; through zero if the quotes hardly vary, so that a longer request still costs more."""
    if quote.std() <= 0.02 * quote.mean():
        return 0.0, float(price.sum() / max(quote.sum(), 1e-300))
    slope = max(float(np.mean((quote - quote.mean()) * price) / quote.var()), 0.0)
    return float(price.mean() - slope * quote.mean()), slope
