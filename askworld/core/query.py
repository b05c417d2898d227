"""A query, and the budget that it is asked under."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral, Real
from types import MappingProxyType
from typing import NamedTuple, TypedDict

from askworld.core.errors import QueryError

DEFAULT_DEADLINE = 30.0
LONGEST_STREAM = 200
NO_FIELDS: Mapping[str, str] = MappingProxyType({})
SECONDS_PER_UNIT = {"ms": 0.001, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "": 1.0}

Precision = float | Mapping[str, float]


class Query(NamedTuple):
    """`predicate(instance)`, with any named text that resources need about the instance."""

    predicate: str
    instance: str
    fields: Mapping[str, str] = NO_FIELDS


class Limits(NamedTuple):
    """The numbers that steer one query."""

    deadline: float = DEFAULT_DEADLINE
    max_spend: float = math.inf
    concurrency: float = math.inf
    mean_spend: float = math.inf  # read only by policies with an exchange rate
    settle_yes: float = math.inf  # answer as soon as the belief reaches this,
    settle_no: float = -math.inf  # or falls to this


class BudgetOptions(TypedDict, total=False):
    """The budget of a query, as keyword arguments. All are optional.

    Attributes:
        deadline: Hard. Seconds, or text such as "200ms"; by default 30 s.
        max_spend: A hard cap on the query's spend.
        mean_spend: An average to aim for. Easy queries get less, and hard ones more.
        concurrency: The most polls that the query has in flight.
        precision: How often "yes" and "no" must each be right, or `{"yes": 0.99, "no": 0.9}`. Else it says unknown.
        base_rate: The share of such queries that are true, if you know it.
        stream: A name for this traffic, so that its base rate is followed apart from other callers'.
    """

    deadline: float | str
    max_spend: float | None
    mean_spend: float | None
    concurrency: int | None
    precision: Precision | None
    base_rate: float | None
    stream: str | None


@dataclass(frozen=True)
class Budget:
    """What one query may use, and how sure its verdict must be. Build one with `Budget.of`, which checks it."""

    deadline: float = DEFAULT_DEADLINE
    max_spend: float = math.inf
    mean_spend: float = math.inf
    concurrency: float = math.inf
    precision: tuple[float, float] | None = None  # of "yes", then of "no"
    base_rate: float | None = None
    stream: str | None = None

    @cached_property
    def caller(self) -> str:
        """The same for budgets with one stream, precision and base rate, and limits within about a tenth."""
        return _caller(self)

    @classmethod
    def of(
        cls,
        deadline: float | str = DEFAULT_DEADLINE,
        max_spend: float | None = None,
        mean_spend: float | None = None,
        concurrency: int | None = None,
        precision: Precision | None = None,
        base_rate: float | None = None,
        stream: str | None = None,
    ) -> "Budget":
        seconds = parse_seconds(deadline) if isinstance(deadline, str) else deadline
        if not (_is_number(seconds) and 0 < seconds < math.inf):
            raise QueryError(f"deadline must be a positive, finite time, not {deadline!r}")
        if concurrency is not None and not (
            _is_number(concurrency) and isinstance(concurrency, Integral) and concurrency >= 1
        ):
            raise QueryError(f"concurrency must be a whole number of at least 1, not {concurrency!r}")
        if stream is not None and not (isinstance(stream, str) and len(stream) <= LONGEST_STREAM):
            raise QueryError(f"stream must be text of at most {LONGEST_STREAM} characters, not {stream!r:.80}")
        return cls(
            float(seconds),
            spending_cap("max_spend", max_spend),
            spending_cap("mean_spend", mean_spend),
            math.inf if concurrency is None else concurrency,
            None if precision is None else _per_class(precision),
            None if base_rate is None else checked_share("base_rate", base_rate),
            stream,
        )


@lru_cache(1024)
def _caller(budget: Budget) -> str:
    limits = budget.deadline, budget.max_spend, budget.mean_spend, budget.concurrency
    sizes = [round(6 * math.log2(limit)) if 0 < limit < math.inf else limit for limit in limits]
    return repr((budget.stream, budget.precision, budget.base_rate, sizes))


def parse_seconds(text: str) -> float:
    """Read a time such as `200ms`, `2s` or `0.2`."""
    match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(ms|s|min|m|h|)\s*", text.lower())
    if not match:
        raise QueryError(f"{text!r} is not a time; write it like 200ms, 2s or 0.2")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def spending_cap(name: str, amount: float | None) -> float:
    """A checked amount of money, where None means no cap."""
    if amount is None:
        return math.inf
    if not (_is_number(amount) and amount >= 0):
        raise QueryError(f"{name} must be a number of zero or more, not {amount!r}")
    return float(amount)


def call_limits(timeout: float | str, concurrency: int, precision: Precision | None = None) -> Budget:
    """The checked settings of a job that makes single calls. The budget's deadline is each call's timeout."""
    try:
        return Budget.of(timeout, concurrency=concurrency, precision=precision)
    except QueryError as error:
        raise QueryError(str(error).replace("deadline", "timeout")) from None


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise QueryError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    return seed


def _is_number(value: object) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) < 1e300  # a float must hold it
    return isinstance(value, (float, Real))


def checked_share(name: str, value: float) -> float:
    if not (_is_number(value) and 0 < value < 1):
        raise QueryError(f"{name} must be above 0 and below 1, not {value!r}")
    return float(value)


def _per_class(precision: Precision) -> tuple[float, float]:
    if not isinstance(precision, Mapping):
        precision = {"yes": precision, "no": precision}
    if set(precision) != {"yes", "no"}:
        raise QueryError(f"a precision per class needs the keys 'yes' and 'no', not {list(precision)}")
    return checked_share("precision", precision["yes"]), checked_share("precision", precision["no"])
