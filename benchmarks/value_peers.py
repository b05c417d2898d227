"""The peers for choices and open values. Each gives a curve of (mean spend, accuracy) points.

All integrate by the weighted vote, and choose their settings for each budget on the training labels.
"""

from itertools import pairwise

import numpy as np

from askworld.agents.baselines.cascade import Cascade
from askworld.agents.baselines.fan_out import WaterfallPolicy
from askworld.agents.baselines.greedy import greedy_orders
from askworld.agents.ordered import END, OrderedPolicy
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.integrators.mixed_training import fit_integrator

NO_HURRY = 1e9
MOST_POLLS = 12
PRICE_POWERS = (1, 0.5, 0)  # a greedy order divides each gain by the price to this power
CONFIDENCES = np.append(np.linspace(0.05, 0.9, 35), 1 - np.geomspace(0.09, 0.001, 15))
BEAM = 4


def point(run):
    """As the referee scores it: the value's text must be the label's."""
    texts, labels = run.recording.values.texts, run.recording.labels
    answers = (each.responded and each.candidates and each.candidates[0].value for each in run.results(traced=False))
    return float(run.spent.mean()), float(np.mean([a == texts[b] for a, b in zip(answers, labels.text, strict=True)]))


def sweep(policy, train, run):
    """`run(mean_spend)`, which starts with a spend and an accuracy, from little to more than the policy can spend.

    Steps are about 17%. Where the curve bends towards its best they are 4%, as lines between points cut the corner.
    """
    most = replay(policy, train.subset(np.arange(min(len(train), 2000))), Limits(NO_HURRY)).spent.mean()
    found = {spend: run(spend) for spend in np.geomspace(most / 25, most * 1.1, 22).tolist()}
    for _ in range(2):
        best = max(each[1] for each in found.values())
        for low, high in pairwise(sorted(found)):
            if found[low][1] + 0.002 < found[high][1] > best - 0.02:
                found[middle] = run(middle := (low * high) ** 0.5)
    return found


def swept(policy, train, test):
    """The curve of a policy that can aim at a mean spend."""

    def run(spend):
        return point(replay(policy, test, Limits(NO_HURRY, mean_spend=spend)))

    return [*sweep(policy, train, run).values(), run(np.inf)]


def tuned_cascade(train, test, seed):
    """The agent `cascade`."""
    return swept(Cascade().fit(train, seed), train, test)


def sequential_vote(train, test, seed):
    """Up to twelve polls in a greedy order for each predicate, until the leading value passes one threshold."""
    fit, tried = fit_integrator(train, seed), []
    for order in greedy_variants(fit):
        rights, sureness, spent = np.swapaxes([held_out(fit, order[:, :n]) for n in range(1, order.shape[1] + 1)], 0, 1)
        for confidence in CONFIDENCES:
            sure = sureness > confidence
            stop = np.where(sure.any(axis=0), sure.argmax(axis=0), len(sure))
            for length in range(1, len(sure) + 1):
                last = np.minimum(stop, length - 1), np.arange(len(train))
                policy = WaterfallPolicy(fit.integrator, np.stack([order[:, :length]] * 2), confidence)
                tried.append((spent[last].mean(), rights[last].mean(), policy))
    return best_for_each_budget(tried, test)


def fixed_subset(train, test, seed):
    """The same polls for every query of a predicate: the start of a greedy order, or a set from a beam search."""
    fit = fit_integrator(train, seed)
    orders = [order[:, :length] for order in greedy_variants(fit) for length in range(1, order.shape[1] + 1)]
    tried = []
    for order in [*orders, *beam_search(fit)]:
        rights, _, spent = held_out(fit, order)
        tried.append((spent.mean(), rights.mean(), OrderedPolicy(fit.integrator, np.stack([order] * 2))))
    return best_for_each_budget(tried, test)


def beam_search(fit):
    """Sets of resources that serve every predicate. The best few at each size, for their spend or not, grow by one."""
    catalog, allowed = fit.recording.catalog, fit.recording.costs.allowed
    polls = {
        name: np.where(allowed[:, own].any(axis=1), own[allowed[:, own].argmax(axis=1)], END)
        for name, own in catalog.polls_of.items()
        if len(own)
    }
    beam = [()]
    for _ in range(min(MOST_POLLS, len(polls))):
        grown = sorted({tuple(sorted([*names, name])) for names in beam for name in polls if name not in names})
        orders = {names: np.column_stack([polls[name] for name in names]) for names in grown}
        scored = {names: np.mean(held_out(fit, order), axis=1) for names, order in orders.items()}
        efficient = frontier((spent, right, names) for names, (right, _, spent) in scored.items())
        yield from (orders[names] for names in efficient)
        beam = {*efficient[:: -(-len(efficient) // BEAM)], *sorted(grown, key=lambda names: -scored[names][0])[:BEAM]}


def greedy_variants(fit):
    price = fit.recording.costs.price
    powers = PRICE_POWERS if np.ptp(price) else PRICE_POWERS[:1]
    return [greedy_orders(fit, price**power)[:, :MOST_POLLS] for power in powers]


def held_out(fit, polls):
    """For each training label after its predicate's `polls`: whether the vote is right, how sure, and the spend."""
    train, vote = fit.recording, fit.vote
    predicate, made = train.labels.predicate, np.zeros(train.catalog.own.shape, dtype=bool)
    made[np.nonzero(polls != END)[0], polls[polls != END]] = True
    made &= train.costs.allowed
    tally = vote.integrator.tally(predicate, vote.ballots, np.take_along_axis(made, vote.polls, axis=1)[predicate])
    leaders = np.arange(len(train)), tally.probability.argmax(axis=1)
    return tally.code[leaders] == train.label_codes, tally.probability[leaders], (made @ train.costs.price)[predicate]


def frontier(tried):
    """Of (spend, accuracy, setting), the settings that no cheaper one is as good as, cheapest first."""
    kept, best = [], -1
    for _, accuracy, setting in sorted(tried, key=lambda each: (each[0], -each[1])):
        if accuracy > best:
            kept, best = [*kept, setting], accuracy
    return kept


def best_for_each_budget(tried, test):
    """The test scores of the policies that were best on the training labels, under each of a ladder of budgets."""
    spends = [spend for spend, _, _ in tried]
    budgets = np.geomspace(max(min(spends), max(spends) / 1000), max(spends), 120)
    best = dict.fromkeys(frontier(each for each in tried if each[0] <= budget * 1.000001)[-1] for budget in budgets)
    return [point(replay(policy, test, Limits(NO_HURRY))) for policy in best]


PEERS = {"Fixed subset": fixed_subset, "Tuned cascade": tuned_cascade, "Sequential vote": sequential_vote}
