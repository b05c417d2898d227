"""The loop that drives every job: set the limits for a block of queries, run it, and make its verdicts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Protocol, TypeVar

from askworld.certify.traffic import JUDGED_TOGETHER
from askworld.core.answer import Answer, QueryResult
from askworld.core.query import Budget, Limits
from askworld.runtime.account import SpendAccount
from askworld.world.steering import Steering

FIRST_BLOCK, LARGEST_BLOCK = 128, 4096  # small blocks let the pace correct itself early
SMALLEST_PACED_BLOCK, SMALLEST_CAPPED_BLOCK = 16, 32
MOST_HELD = 4 * LARGEST_BLOCK

Item = TypeVar("Item")
Item_contra = TypeVar("Item_contra", contravariant=True)


class BlockRunner(Protocol[Item_contra]):
    """Polls for queries, live or in a recording. It pays from `account`, and shows each result to the monitor."""

    account: SpendAccount

    def run(self, queries: Sequence[Item_contra], limits: Mapping[str, Limits]) -> list[QueryResult]:
        """A result for each query, under the limits of its predicate."""

    def discard(self, queries: Sequence[Item_contra], results: Sequence[QueryResult]) -> None:
        """Forget results, since their queries will be run again."""


def answer_in_blocks(
    queries: Iterable[Item], count: int, runner: BlockRunner[Item], steering: Steering, budget: Budget, done: int = 0
) -> Iterator[list[Answer]]:
    """Answer `count` queries in order, of which an earlier run has `done` some and left the rest in `queries`.

    What is left under the account's cap is spread over the queries to come. A result is held back until its resources
    are known not to have changed, and is run again if one had, or if one that it did without has come back.
    """
    remaining, account, monitor = iter(queries), runner.account, steering.monitor
    held_queries: list[Item] = []
    held: list[QueryResult] = []
    while (to_ask := count - done) > 0:
        size = min(max(FIRST_BLOCK, 0 if monitor.on_trial else done // 4), LARGEST_BLOCK, to_ask)
        size = int(min(size, max(SMALLEST_PACED_BLOCK, steering.block_size(budget, count))))
        if account.cap < math.inf:
            # A block may miss its share by far in a sorted table, so leave many more rows to make up for it.
            size = min(size, max(SMALLEST_CAPPED_BLOCK, to_ask // 8))
        share, spent = account.left / to_ask, account.spent
        steering.verdicts.expect(held, budget)
        limits = {predicate: steering.limits(budget, predicate, share) for predicate in steering.catalog.predicates}
        results = runner.run(block := list(islice(remaining, size)), limits)
        steering.pace(results, budget, max(account.spent - spent, sum(result.spent for result in results)), share)
        held_queries += block
        held += results
        done += size

        if monitor.on_trial and done < count and len(held) < MOST_HELD:
            continue
        with monitor.taking_none_back():  # or one that fits only now and then could have rows run again for ever
            while monitor.changes and (stale := [at for at, result in enumerate(held) if monitor.is_outdated(result)]):
                again = [held_queries[at] for at in stale]
                runner.discard(again, [held[at] for at in stale])
                for at, result in zip(stale, runner.run(again, limits), strict=True):
                    held[at] = result
        ready = len(held)
        if done < count:  # the last rows wait for the next, which may show that the base rate has moved
            ready = max(len(list(takewhile(monitor.confirmed, held))), ready - MOST_HELD)
            ready = min(ready, len(held) - JUDGED_TOGETHER) // JUDGED_TOGETHER * JUDGED_TOGETHER
        if ready > 0:
            yield steering.verdicts.answers(held[:ready], budget, held[ready:])
            del held_queries[:ready], held[:ready]
