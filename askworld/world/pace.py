"""Holding the realised mean spend to the one that was asked for."""

import math
from dataclasses import dataclass

MARGIN = 0.98  # aim a little under, since going over is the worse miss
TRUST = 300  # the policy's own table of spends counts as this many queries
MEMORY = 4000  # queries
LOWEST, HIGHEST = 1 / 8, 3.0
BLOCK_MISS = 0.04  # the share of a job's spend by which one block may miss
STEPS_PER_DOUBLING = 64
FAR_UNDER = 0.6  # of what was aimed at: a policy that spends less may be planning on wrong prices


@dataclass(slots=True)
class SpendPacer:
    """Corrects the policy's table of spends, which knows nothing of caps, outages or the real mix of queries.

    In units of the requested mean, and with TRUST imaginary queries that spent just what was aimed at:

        next aim = (MARGIN − overspent / queries to repay it in) × aimed / spent
    """

    queries: float = 0.0
    aimed: float = 0.0
    spent: float = 0.0
    overspent: float = 0.0
    swing: float = 0.0  # how far recent blocks of queries have been from the requested mean

    def aim(self, mean_spend: float) -> float:
        """The mean spend to hand the policy next."""
        wanted = MARGIN - self.overspent / max(TRUST, self.queries / 4)
        factor = min(max(wanted * (TRUST + self.aimed) / (TRUST + self.spent), LOWEST), HIGHEST)
        # Few distinct values keep the policy's cache of rates warm.
        return mean_spend * math.exp2(round(math.log2(factor) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING)

    def spare(self, mean_spend: float) -> float:
        """The money saved so far, if the policy keeps failing to spend it. Otherwise 0."""
        return max(-self.overspent, 0.0) * mean_spend if self.spent < FAR_UNDER * self.aimed else 0.0

    def block_size(self, job: int) -> float:
        """How many of a `job`'s queries may share one aim. With one source left, all of them buy it or none."""
        return BLOCK_MISS * job / self.swing if self.swing else math.inf

    def observe(self, queries: int, spent: float, mean_spend: float, aim: float) -> None:
        kept = math.exp(-queries / MEMORY)
        self.swing = max(self.swing * math.exp(-queries / TRUST), abs(spent / mean_spend / queries - MARGIN))
        self.queries = kept * self.queries + queries
        self.aimed = kept * self.aimed + queries * aim / mean_spend
        self.spent = kept * self.spent + spent / mean_spend
        # Money left over during an outage is not an allowance to splurge afterwards.
        most_saved = max(TRUST, self.queries / 20)
        self.overspent = max(self.overspent + spent / mean_spend - MARGIN * queries, -most_saved)
