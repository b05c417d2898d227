"""Choosing the pairs to ask voters about next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .loading import PairBlock
from .rules import Rule


class SuggestedVote(NamedTuple):
    """A pair with no call, and the chance that one more vote gives it one."""

    entity: str
    attribute: str
    chance: float
    yes_rate: float


def suggest_votes(rule: Rule, blocks: Iterable[PairBlock], count: int) -> list[SuggestedVote]:
    """`count` pairs, likeliest first. Attributes take turns to give their best, so that an easy one cannot take all."""
    best: dict[str, list[SuggestedVote]] = defaultdict(list)
    for block in blocks:
        floors = [best[name][-1].chance if len(best[name]) == count else 0 for name in block.attributes]
        for pair in _candidates(rule, block, count, floors):
            best[pair.attribute].append(pair)
        for pairs in best.values():
            pairs[:] = _likeliest_first(pairs)[:count]
    turns = [(turn, -pair.chance, pair) for pairs in best.values() for turn, pair in enumerate(pairs)]
    return _likeliest_first(pair for *_, pair in sorted(turns)[:count])


def _candidates(rule: Rule, block: PairBlock, count: int, floors: list[float]) -> Iterator[SuggestedVote]:
    """For each attribute, up to `count` of the block's unknown pairs whose chance is over the attribute's floor."""
    belief = block.belief()
    unknown = ~rule.judge(belief).called
    unsettled = belief[unknown]
    if_yes, if_no = (rule.judge(later).called for later in (unsettled.after(yes=1), unsettled.after(no=1)))
    rate, chance = belief.yes_rate, np.zeros(unknown.shape)
    chance[unknown] = rate[unknown] * if_yes + (1 - rate[unknown]) * if_no
    for column, name in enumerate(block.attributes):
        rows = np.flatnonzero(chance[:, column] > floors[column])
        for row in rows[np.argsort(-chance[rows, column], kind="stable")[:count]]:
            yield SuggestedVote(block.entities[row], name, float(chance[row, column]), float(rate[row, column]))


def _likeliest_first(pairs: Iterable[SuggestedVote]) -> list[SuggestedVote]:
    return sorted(pairs, key=lambda pair: -pair.chance)
