"""The loop that drives every job: set the limits for a block of queries, run it, and make its verdicts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from askworld.core.answer import Answer, QueryResult
from askworld.core.episode import Limits
from askworld.core.errors import DataError
from askworld.core.query import Budget
from askworld.runtime.account import SpendAccount
from askworld.world.steering import Steering

SMALLEST_BLOCK = 32

Item = TypeVar("Item")


def answer_in_blocks(
    queries: Iterable[Item],
    count: int,
    run: Callable[[Sequence[Item], Limits], list[QueryResult]],
    steering: Steering,
    budget: Budget,
    account: SpendAccount | None = None,
    done: int = 0,
) -> Iterator[list[Answer]]:
    """Answer `count` queries in order, of which an earlier run has `done` some and left the rest in `queries`.

    `run` polls for a block, live or in a recording. What is left in the `account` is spread over the queries to come.
    """
    remaining = iter(queries)
    while (to_ask := count - done) > 0:
        size, paced = min(steering.block_rows(budget, done), to_ask), budget
        if account is not None and account.cap < math.inf:
            paced = replace(budget, mean_spend=min(budget.mean_spend, account.left / to_ask))
            # A block may miss its share by far in a sorted table, so leave many more rows to make up for it.
            size = min(size, max(SMALLEST_BLOCK, to_ask // 8))
        if not (block := list(islice(remaining, size))):
            raise DataError("the table of queries was changed while the batch ran")
        limits = steering.limits(paced)
        yield steering.conclude(run(block, limits), paced, limits)
        done += len(block)
