"""From each poll's expected gain to a decision: what to launch now, and what to leave until more is known.

A poll with gain g and price c is worth buying if g > λ·c, where λ is the exchange rate. Such polls are ranked by gain
per cost. Each overlaps with those in flight or ranked before it, so only a share m of its gain is new:

    s = g / (G − g)                          its strength, where G is the gain of all polls together
    m = (1 + s) / ((1 + S) · (1 + S + s))    where S is the sum of the strengths before it

Strengths add up like the precisions of noisy measurements: a total of S gains G·S / (1 + S). The poll is launched now,
instead of after the next response, if m·g > λ·c and waiting would lose more than it saves:

    m·g · L  ≥  λ′ · ((1 − m)·c − MIN_SAVING · expected spend)

L is the share of the gain that waiting loses, as the poll may then come too late. 1 − m stands for the chance that the
earlier polls make this one needless. λ′ ≥ λ is what saved money is worth.
"""

from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, highest, some, true_cells
from askworld.core.episode import WAIT, Episode, amounts_at, total_of
from askworld.core.policy import Decision
from askworld.core.status import FLYING

# An earlier answer is worth this share of a query's spend, even with time to spare; less to a caller with a mean spend.
MIN_SAVING, THRIFTY_MIN_SAVING = 0.12, 0.05
QUICK_ROUND = 0.01  # polls that take less than this share of the time left are all awaited before deciding again
UNHURRIED_LAUNCHES = 6  # the most in one decision, unless the deadline is near
LONGEST_GRACE = 1.0  # seconds
UNKNOWN_LOSS = 0.1  # of answering "unknown" to a toss-up, as a gain


class Forecast(NamedTuple):
    """For each query: what the networks expect, and what money is worth."""

    belief: Floats
    gain: Floats  # g, [queries, polls]
    attainable: Floats  # G
    rate: Floats  # λ
    saving_rate: Floats  # λ′: above λ under a cap, where money saved now can buy more later
    markup: Floats | np.float32  # on each price, for the choice of polls: see `frontier`


class InFlight(NamedTuple):
    """For each query: what the polls in flight mean for it."""

    strength: Floats
    wait: Floats  # seconds until the first is expected
    until: Floats  # when the first becomes overdue
    worth_waiting: Bools


def plan(episode: Episode, legal: Bools, forecast: Forecast) -> Decision:
    """Launch the polls that are worth their price, and answer when there are none and nothing to wait for."""
    decision = _plan_purchases(episode, legal, forecast)
    if episode.catalog.has_free_polls and some(free := legal & episode.catalog.free):
        # These cost nothing, and may show that another poll is useless here.
        rows = free.any(axis=1)
        decision.launch[rows], decision.then[rows] = free[rows], WAIT
        return decision._replace(gather=rows if decision.gather is None else rows | decision.gather)
    return decision


def _plan_purchases(episode: Episode, legal: Bools, forecast: Forecast) -> Decision:
    price = episode.price
    min_gain = forecast.rate.astype(np.float32)[:, None] * price.astype(np.float32) * forecast.markup
    wanted = forecast.gain > min_gain
    candidates = wanted & legal
    in_flight = _in_flight(episode, forecast, price)
    launch = np.zeros(legal.shape, dtype=bool)
    waiting, until, gather = in_flight.worth_waiting, in_flight.until, None
    if some(candidates):
        polls, now = _choose_launches(episode, forecast, price, forecast.gain * candidates, min_gain, in_flight)
        launch[np.arange(len(polls))[:, None], polls] = now
        slowest = np.maximum.reduce(np.where(now, episode.costs.latest[polls], -1), axis=1)
        waiting = waiting | (slowest >= 0)
        until = np.minimum(until, episode.clock + _grace(episode.deadline, slowest))
        gather = (slowest >= 0) & (slowest < QUICK_ROUND * episode.time_left) & (episode.flying == 0)
    if some(stopping := ~waiting):
        waiting = waiting | _poll_if_no_response(episode, legal, forecast, launch, stopping)
    return Decision(forecast.belief, launch, waiting.astype(np.intp), wanted, until, gather)


def _choose_launches(
    episode: Episode, forecast: Forecast, price: Floats, gain: Floats, min_gain: Floats, in_flight: InFlight
) -> tuple[Ints, Bools]:
    """The best polls in order, and which of them should not wait for those before."""
    costs, time_left = episode.costs, episode.time_left
    capped = some(np.minimum(episode.max_spend, episode.concurrency) < np.inf)
    hurried = time_left < 4 * costs.slowest
    any_hurried = some(hurried)
    most = UNHURRIED_LAUNCHES
    if any_hurried:
        arrival = costs.arrival(time_left)
        gain *= arrival
        gain *= gain > min_gain
        most = np.count_nonzero(gain[hurried], axis=1).max(initial=most)
    # Never 0, so that free polls rank by gain too.
    cost = price.astype(np.float32) * forecast.markup + np.float32(1e-6 * costs.total_price + 1e-12)
    if capped:
        cost = _cost_under_caps(episode, gain, cost)
    rows, polls = np.arange(len(gain))[:, None], highest(gain / cost, most)
    spent = episode.spent
    if not costs.is_flat and some(episode.flying):
        spent = spent - total_of(episode.ceiling - price, episode.status == FLYING)
    gain, price = gain[rows, polls], amounts_at(price, rows, polls)

    strength = _strength(gain, forecast.attainable[:, None])
    total = np.add.accumulate(strength, axis=1) + (1 + in_flight.strength)[:, None]
    new_share = (1 + strength) / (total * (total - strength))
    gain = gain * new_share

    # L = (2w / (time left + 2w))² for a wait of w. In a hurry, at least the fall in the poll's chance of arriving.
    wait = np.minimum(in_flight.wait, costs.seconds[polls[:, 0]])
    lost = ((2 * wait / (time_left + 2 * wait + 1e-12)) ** 2)[:, None]
    if any_hurried:
        later = costs.arrival(time_left - wait)[rows, polls] + costs.arrival(time_left - 2 * wait)[rows, polls]
        lost = np.maximum(lost, 1 - later / (2 * arrival[rows, polls] + 1e-9))
        gain[~hurried, UNHURRIED_LAUNCHES:] = 0
    expected_spend = spent + price[:, 0] + np.maximum.reduce(price * (gain > 0), axis=1)
    least_saving = expected_spend * np.where(episode.mean_spend < np.inf, THRIFTY_MIN_SAVING, MIN_SAVING)
    if capped:
        least_saving *= episode.money_left > 3 * expected_spend  # near a cap, every saving counts
    saving = (1 - new_share) * price - least_saving[:, None]
    now = gain * lost >= saving * forecast.saving_rate[:, None]
    now &= gain > min_gain[rows, polls]
    return polls, episode.first_that_fit(now, amounts_at(episode.ceiling, rows, polls)) if capped else now


def _cost_under_caps(episode: Episode, gain: Floats, price: Floats) -> Floats:
    """[queries, polls]: what a poll uses up of a capped budget, in money.

    Cheap polls go first only while there will be room for the strongest afterwards. One that would leave too little
    money for it carries a surcharge. When slots are few, a poll's time counts too.
    """
    costs = episode.costs
    money_left, time_left = np.minimum(episode.money_left, 2 * episode.ceiling.sum(axis=-1)), episode.time_left + 1e-12
    to_spend = np.minimum(np.minimum(money_left, episode.mean_spend), costs.total_price)
    strongest = gain.argmax(axis=1)
    crowds_out = episode.price > (money_left - amounts_at(episode.ceiling, np.arange(len(gain)), strongest))[:, None]
    crowds_out[np.arange(len(gain)), strongest] = False
    surcharge = crowds_out * money_left[:, None]
    per_second = (to_spend + 1e-6) / (time_left * episode.concurrency) * (episode.concurrency < gain.shape[1])
    return np.asarray(price + surcharge + per_second[:, None] * costs.seconds, dtype=np.float32)


def _strength(gain: Floats, attainable: Floats) -> Floats:
    """s = g / (G − g), and at most 10."""
    return (gain / np.maximum(attainable - gain, 0.1 * gain + 1e-20)).astype(float)


def _grace(deadline: Floats, latest: Floats) -> Floats:
    """How long a poll may take before it is given up for lost, and others are tried."""
    return np.maximum(2 * latest, np.minimum(deadline / 4, LONGEST_GRACE))


def _in_flight(episode: Episode, forecast: Forecast, price: Floats) -> InFlight:
    """Sum up the polls in flight. An overdue one adds no strength, but is awaited if it is still worth its price."""
    count, costs, deadline = len(episode), episode.costs, episode.deadline
    in_flight = InFlight(np.zeros(count), deadline.copy(), deadline.copy(), np.zeros(count, dtype=bool))
    if not some(episode.flying):
        return in_flight
    rows, polls = true_cells(episode.status == FLYING)
    started, gain = episode.started[rows, polls], forecast.gain[rows, polls]
    overdue_at = started + _grace(deadline[rows], costs.latest[polls])
    on_time = episode.clock[rows] < overdue_at
    in_flight.worth_waiting[rows[on_time | (gain > forecast.rate[rows] * amounts_at(price, rows, polls))]] = True

    rows, polls = rows[on_time], polls[on_time]
    started, gain, overdue_at = started[on_time], gain[on_time], overdue_at[on_time]
    in_time = (costs.latency[polls] <= (deadline[rows] - started)[:, None]).mean(axis=1)
    np.add.at(in_flight.strength, rows, _strength(gain * in_time, forecast.attainable[rows]))
    usual = costs.seconds[polls]
    np.minimum.at(in_flight.wait, rows, np.maximum(started + usual - episode.clock[rows], usual / 4))
    np.minimum.at(in_flight.until, rows, overdue_at)
    return in_flight


def _poll_if_no_response(episode: Episode, legal: Bools, forecast: Forecast, launch: Bools, stopping: Bools) -> Bools:
    """With no response the verdict is "unknown", so add the cheapest poll to `launch` if that loss outweighs it.

    Returns the queries that then have something to wait for.
    """
    silent = stopping & ~episode.responded
    if some(silent):
        price = np.where(legal, episode.price, np.inf)
        loss = UNKNOWN_LOSS + np.maximum(2 * forecast.belief - 1, 0)
        buying = silent & (forecast.rate * price.min(axis=1) <= loss)
        launch[buying, price[buying].argmin(axis=1)] = True
        silent &= buying | (episode.flying > 0)
    return silent
