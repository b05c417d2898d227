"""The loop of every batch: steer a block of rows, ask it, conclude it, keep it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

from askworld.core.answer import Answer
from askworld.core.episode import Limits
from askworld.core.errors import DataError
from askworld.core.query import Budget
from askworld.jobs.batch.queries import Queries, Row
from askworld.jobs.summary import Summary
from askworld.world.steering import Steering

SMALLEST_BLOCK = 32


class Driver(Protocol):
    """Where a batch gets its answers, and where they go."""

    steering: Steering
    summary: Summary  # of the blocks kept so far

    @property
    def spent(self) -> float: ...

    def ask(self, rows: Sequence[Row], limits: Limits) -> list[Answer]:
        """An answer for each row that has no fault."""

    def keep(self, rows: Sequence[Row], answers: Sequence[Answer]) -> None:
        """Take the final answer of each row."""


def run_blocks(queries: Queries, driver: Driver, budget: Budget, total_spend: float) -> None:
    steering, summary = driver.steering, driver.summary
    remaining = islice(queries, summary.rows, None)
    while summary.rows < queries.count:
        size, paced = steering.block_rows(budget, summary.rows), budget
        if total_spend < math.inf:
            to_ask = max(1, queries.askable - summary.rows + summary.bad)
            paced = replace(budget, mean_spend=min(budget.mean_spend, max(0.0, total_spend - summary.spent) / to_ask))
            # A block may miss its share by far in a sorted table, so leave many more rows to make up for it.
            size = min(size, max(SMALLEST_BLOCK, to_ask // 8))
        if not (rows := list(islice(remaining, min(size, queries.count - summary.rows)))):
            raise DataError("the table of queries was changed while the batch ran")
        limits = steering.limits(paced)
        answers = driver.ask(rows, limits)
        steering.conclude(answers, paced, limits)

        summary.count(answers, bad=len(rows) - len(answers))
        summary.spent = round(driver.spent, 9)
        asked = iter(answers)
        driver.keep(rows, [row.refusal() if row.fault else next(asked) for row in rows])
