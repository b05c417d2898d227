"""Finding the ways to run the launch rule that give the most for each spend.

The rule buys a cheap, weak poll whenever that is worth its price now, even if a strong one will follow and make it
needless. So at a few exchange rates λ, a markup on each resource's price is searched for that raises

    quality − λ · spend,    where quality is the mean of 2 · stakes · P(the answer is right | every poll)

Of all the settings tried, those near the upper convex hull of quality against spend are kept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from askworld.agents.voi.gains import MOST_GAIN
from askworld.core.arrays import Floats, Ints

MOST_RATES = 20
MOST_POLLS = 40  # that a query makes on average; beyond them come hundreds that each add next to nothing
NEGLIGIBLE = 0.01  # of the loss: spending twice as much for less than this does not count as helping
SMALL_LOSS = 0.1  # a floor on that loss, or a model that is nearly always right would pay for the tiniest gain

MARKED_UP_SPENDS = (0.4, 0.2, 0.1, 0.05)  # as shares of the spend with no budget
FEWEST_RESOURCES, MOST_RESOURCES = 3, 10  # to mark up
STEP, MOST_STEPS = 2.5, 2
NEARBY = (0.5, 0.7, 1.4, 2)  # rates at which the markups found are also tried
LEAST_IMPROVEMENT = 4e-4
NEAR_HULL, LEAST_GAP = 1e-3, 1.04


class Setting(NamedTuple):
    """A rate and markups, with what came of them on a sample of queries."""

    rate: float
    markups: Floats  # [polls]
    spend: float
    quality: float
    loss: float  # as the beliefs expect it
    use: Floats  # [polls]: the share of the queries that made each


Trial = Callable[[float, Floats], Setting]


def frontier(trial: Trial, prices: Floats, resource: Ints, merit: Floats, unit: float = 1) -> list[Setting]:
    """Settings by rising spend, from buying nothing to where more stops helping.

    Args:
        trial: Runs a sample of queries at a rate, with markups.
        prices: Of each poll.
        resource: The number of each poll's resource.
        merit: By resource: how promising it is, should the rule never buy it.
        unit: Of quality and loss, in which small differences are judged. Where "yes" is rare, so are errors.
    """
    plain = _without_markups(trial, prices, unit)
    tried, markups = list(plain), plain[0].markups
    if len(set(resource[prices > 0].tolist())) >= FEWEST_RESOURCES:
        spends = np.maximum.accumulate([each.spend for each in plain])
        for place in dict.fromkeys(spends.searchsorted(np.multiply(MARKED_UP_SPENDS, spends[-1])).tolist()):
            best = _marked_up(trial, plain[place], markups, resource, merit, unit)
            if ((markups := best.markups) != 1).any():
                tried += [best, *(trial(best.rate * factor, markups) for factor in NEARBY)]
    # Lower rates that add nothing on the sample may yet buy more on new queries, so the first of them ends the hull.
    enough = next(each for each in plain if each.spend * LEAST_GAP >= plain[-1].spend)
    between = sorted((each for each in tried if 0 < each.spend < enough.spend), key=lambda each: each.spend)
    kept = [plain[0]] if enough is plain[0] else _near_hull([plain[0], *between, enough], unit)
    return kept if enough is plain[-1] else [*kept, plain[-1]]


def _without_markups(trial: Trial, prices: Floats, unit: float) -> list[Setting]:
    """By falling rate. Rates fall until more would not help, and then the widest gaps in spend are split."""
    # At the first rate nothing that has a price is bought. If all polls are free, any rate will do.
    rate, markups = 1.1 * MOST_GAIN / prices[prices > 0].min(initial=np.inf) or 1e-20, np.ones(len(prices), np.float32)
    found = [trial(rate, markups)]
    step = 3.0
    while prices.any() and step > 1.5:
        if (last := trial(found[-1].rate / step, markups)).use[prices > 0].sum() > MOST_POLLS:
            step **= 0.5
            continue
        found.append(last)
        # What is still unbought gains less than the rate, so this bounds what doubling the spend could gain.
        if last.rate * (last.spend + prices.max()) < NEGLIGIBLE * max(last.loss, SMALL_LOSS * unit):
            break
    amounts = [-1.0, *(each.spend for each in found), -1.0]
    found = [each for place, each in enumerate(found) if len(set(amounts[place : place + 3])) > 1]
    while 1 < len(found) < MOST_RATES:
        rates, spends = np.array([(each.rate, each.spend) for each in found]).T
        gaps = np.diff(np.log(spends + 0.05 * spends.max() + 1e-12)) * (rates[:-1] > 1.1 * rates[1:])
        if gaps[widest := int(gaps.argmax())] < 0.1:
            break
        found.insert(widest + 1, trial(float(np.sqrt(rates[widest] * rates[widest + 1])), markups))
    return found


def _marked_up(trial: Trial, plain: Setting, start: Floats, resource: Ints, merit: Floats, unit: float) -> Setting:
    """One pass of coordinate ascent, from the better of no markups and those of `start`."""

    def surplus(setting: Setting) -> float:
        return setting.quality - plain.rate * setting.spend

    best = max(plain, trial(plain.rate, start), key=surplus) if (start != 1).any() else plain
    use = np.bincount(resource, best.use)
    for number in np.lexsort((-merit, -use))[:MOST_RESOURCES]:
        before = best
        for step in (STEP, 1 / STEP) if use[number] else (1 / STEP,):
            for _ in range(MOST_STEPS):
                changed = trial(plain.rate, np.where(resource == number, np.float32(step) * best.markups, best.markups))
                if surplus(changed) < surplus(best) + LEAST_IMPROVEMENT * unit:
                    break
                best = changed
            if best is not before:
                break
    return best


def _near_hull(settings: list[Setting], unit: float) -> list[Setting]:
    """Any other is beaten by a mixture of its neighbours. Those just under the hull keep the steps in spend small."""
    hull: list[Setting] = []
    for each in settings:
        while len(hull) > 1 and _shortfall(hull[-1], hull[-2], each) >= 0:
            hull.pop()
        hull.append(each)
    kept, corners = [settings[0]], iter(hull[1:])
    left, right = hull[0], next(corners)
    for each in settings[1:]:
        if each is right:
            kept.append(each)
            left, right = right, next(corners, right)
        elif LEAST_GAP * kept[-1].spend < each.spend and _shortfall(each, left, right) < NEAR_HULL * unit:
            kept.append(each)
    return kept


def _shortfall(setting: Setting, left: Setting, right: Setting) -> float:
    """How far its quality is below the line from `left` to `right`."""
    return float(np.interp(setting.spend, [left.spend, right.spend], [left.quality, right.quality])) - setting.quality
