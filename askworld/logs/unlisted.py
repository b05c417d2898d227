"""Telling which polls were made, in a log that has no polls.csv.

There a missing response counts as no opinion. But where each later resource is silent just when the earlier ones
answered well, whatever the label, it was never asked.
"""

from dataclasses import replace

import numpy as np

from askworld.core.arrays import Bools, Floats
from askworld.core.errors import DataError, listed
from askworld.core.recording import Labels, Recording
from askworld.core.status import NOT_MADE, OK
from askworld.logs.calls import Calls
from askworld.logs.dependence import SIGNIFICANT
from askworld.logs.trees import Tree

MOST_OPINIONS = 4  # on a query, on average; a waterfall stops sooner
FEWEST_OPINIONS = 20  # of a resource, to judge it; also the fewest whose absence is no accident
NEXT_TO_NONE = 0.2  # of the opinions that it gives elsewhere; a top-up leaves a few
ALWAYS = 0.9  # with an opinion on this share of its polls, a resource's silence means that it was not asked


def with_unmade_polls(recording: Recording, *, unlabelled_too: bool = False) -> Recording:
    """The same object, unless it has no polls table and is a waterfall's log.

    Raises:
        DataError: It is one, but does not show in which order the resources were asked.
    """
    if recording.polls_listed or not len(recording):
        return recording
    every, made, polls = _with_unlabelled(recording) if unlabelled_too else recording, [], set()
    for calls in Calls.groups(every):
        if (asked := _asked(replace(calls, labelled=len(recording)))) is not None:
            rows, places = np.nonzero(asked)
            made.append((calls.instance[rows], calls.polls[rows, places]))
            polls.update(np.unique(calls.polls).tolist())
    if not made:
        return recording
    outcome = recording.outcome.copy()
    outcome[:, sorted(polls)] = NOT_MADE
    for cells in made:
        outcome[cells] = OK
    return replace(recording, outcome=outcome)


def _with_unlabelled(recording: Recording) -> Recording:
    """With a label that means nothing for each other query that has a response, after the real ones."""
    catalog, labels = recording.catalog, recording.labels
    about = np.array([[feature.predicate == name for name in catalog.predicates] for feature in catalog.features])
    others = ~np.isnan(recording.scores) @ about.reshape(-1, len(catalog.predicates)).astype(bool)
    others[labels.instance, labels.predicate] = False
    instance, predicate = np.nonzero(others)
    no = np.zeros(len(instance), dtype=bool)
    added = zip(labels, (instance, predicate, no, no, no.astype(np.intp)), strict=True)
    joined = Labels(*(None if own is None else np.append(own, more) for own, more in added))  # type: ignore[arg-type]
    return replace(recording, labels=joined, whole=recording)


def _asked(calls: Calls) -> Bools | None:
    """[rows, resources], if the opinions fit a waterfall in the order of the prices, or in that of the listing."""
    opinion, names = calls.opinion, calls.resources
    if opinion.all() or opinion.sum(axis=1).mean() > MOST_OPINIONS:
        return None
    judged = np.flatnonzero(opinion[calls.tested].sum(axis=0) >= FEWEST_OPINIONS).tolist()
    seldom, price = opinion.mean(axis=0) < ALWAYS, calls.recording.costs.price[calls.polls[0]]
    orders = [sorted(judged, key=lambda place: (seldom[place], price[place]))]
    listing = sorted(judged, key=lambda place: seldom[place])
    if listing not in orders and list(names) != sorted(names):  # an alphabetical one says nothing
        orders.append(listing)
    fitting = [asked for order in orders if (asked := _asked_in_order(calls, order)) is not None]
    if len(fitting) > 1 and (fitting[0] == fitting[1]).all(axis=1).mean() < ALWAYS:
        raise DataError(
            f"the recording looks like a waterfall's log, as {listed(names[place] for place in judged)} seldom answer"
            " the same query, but it does not show which was asked first; add a polls.csv that lists every call,"
            " those with no opinion too"
        )
    return fitting[0] if fitting else None


def _asked_in_order(calls: Calls, order: list[int]) -> Bools | None:
    """[rows, resources], or None if they were no waterfall: once one is skipped at times, so is every later one."""
    asked = np.ones(calls.opinion.shape, dtype=bool)
    for done, place in enumerate(order[1:], start=1):
        own = _asked_after(calls, place, order[:done], asked)
        if own is None and not asked.all():
            return None
        asked[:, place] = True if own is None else own
    if asked.all():
        return None
    for place in order:
        asked[:, place] &= _in_service(calls, place, asked[:, place])
    return asked


def _asked_after(calls: Calls, place: int, before: list[int], asked: Bools) -> Bools | None:
    """[rows], or None if the resource's silence may all be its own."""
    opinion = calls.opinion[:, place]
    leaf = np.unique(Tree.fit(calls.readings_of(before, asked)[1], opinion, calls.tested).leaf, return_inverse=True)[1]
    share = (np.bincount(leaf, opinion) / np.bincount(leaf))[leaf]
    skipped = share <= NEXT_TO_NONE * share.max()
    expected = _opinion_chance(calls, place, ~skipped) * (skipped & calls.tested)
    if expected.sum() < FEWEST_OPINIONS or opinion[skipped & calls.tested].sum() > NEXT_TO_NONE * expected.sum():
        return None
    # A source's own silence falls where the others do badly too. A waterfall skips it where they do well.
    others_right = calls.right[:, before].mean(axis=1)
    if np.average(others_right, weights=expected) <= others_right[opinion & calls.tested].mean():
        return None
    return np.asarray(opinion | (share >= ALWAYS) if share.max() >= ALWAYS else ~skipped)


def _in_service(calls: Calls, place: int, asked: Bools) -> Bools:
    """[rows]: all but a long silence at the start or the end, as of a resource that was added late or dropped."""
    real = calls.rows < calls.labelled  # the others are not in the log's order
    opinion, serving = calls.opinion[:, place] & real, np.ones(len(calls), dtype=bool)
    since, until = np.logical_or.accumulate(opinion), np.logical_or.accumulate(opinion[::-1])[::-1]
    chance = _opinion_chance(calls, place, asked & since & until) * (asked & calls.tested)
    for silent in ~since & real, ~until & real:
        if chance[silent].sum() > 2 * SIGNIFICANT:
            serving &= ~silent
    return serving


def _opinion_chance(calls: Calls, place: int, among: Bools) -> Floats:
    """[rows]: the share of those `among` some rows, with the same label, on which the resource has an opinion."""
    among = among & calls.tested
    opinions, rows = (np.bincount(calls.label, flags) for flags in (among & calls.opinion[:, place], among))
    return np.asarray((opinions / rows.clip(1))[calls.label])
