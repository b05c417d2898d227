"""The part of a recording that training and evaluating may rest on."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from askworld.core.arrays import Bools
from askworld.core.catalog import Catalog
from askworld.core.errors import DataError, listed
from askworld.core.gates import SILENT, Gate, Split, polls_read
from askworld.core.recording import Recording, check_labels, training_labels
from askworld.core.status import NOT_MADE
from askworld.logs.calls import Calls
from askworld.logs.checks import UnexplainedGaps
from askworld.logs.dependence import SIGNIFICANT, follows_label
from askworld.logs.rule import FEWEST_COMPLETE, Rule, learn_rule
from askworld.logs.trees import best_cut
from askworld.logs.unlisted import with_unmade_polls

TOP_UP = "`askworld record --top-up 300 -o RECORDING`"
STRAY_SHARE = 0.03  # of the queries: by this much, two estimates of one rule may differ
SHORTEST_STRETCH = 200  # labels
RECENT_ENOUGH = 1 / 3  # of the labels: the latest rule is preferred to a longer one before it


class Supported(NamedTuple):
    """A recording whose gaps give nothing away, and in plain words what that took."""

    recording: Recording
    notes: list[str]  # none if the gaps are random
    logged: Recording  # its labels before any stood in for another


def learnable(recording: Recording) -> Supported:
    """The training labels, as far as their gaps allow. It logs what is left out."""
    found = supported(training_labels(recording))
    unlisted = "the recording has no polls.csv, so every poll counts as made, in its declared seconds"
    for note in found.notes or ([] if recording.polls_listed else [unlisted]):
        logging.getLogger("askworld").warning("%s", note)
    check_labels(found.recording)
    return found


def supported(recording: Recording) -> Supported:
    """The same object if its gaps are random. Else its catalog gains gates, and labels are left out or repeated.

    Raises:
        DataError: The gaps follow something that the log does not show, and it has no top-up to go by instead.
    """
    log, notes = with_unmade_polls(recording), []
    if log is not recording:
        notes.append(
            "There is no polls.csv, but the responses are those of a waterfall, so a missing one is read as a call that"
            " was never made wherever a cheaper or earlier resource's response explains it. If the calls went"
            " otherwise, add a polls.csv that lists them."
        )
    logged, counts = np.ones(len(log), dtype=bool), np.ones(len(log), dtype=np.intp)  # for each label
    gates: dict[str, list[Gate]] = {}
    ruled: set[str] = set()
    concerned: defaultdict[str, list[str]] = defaultdict(list)  # the predicates of each note
    for calls in Calls.groups(log):
        if calls.made.all():
            continue
        polled, own = np.asarray(calls.made.any(axis=1)), list[str]()
        if follows_label(calls, np.ones(len(calls), dtype=bool), polled, []):
            logged[calls.rows[~polled]] = counts[calls.rows[~polled]] = False
            own.append(f"{(~polled).sum():,} labels have no poll and are unlike the others, so they are left out.")
        if polled.any():
            rule = _rule(calls := calls.take(polled), own)
            counts[calls.rows] = np.bincount(rule.rows, minlength=len(log))[calls.rows]
            logged[calls.rows] = np.isin(calls.rows, rule.logged)
            gates |= rule.gates
            ruled.update(rule.resources)
        for note in own:
            concerned[note] += calls.predicates
    if not concerned:
        return Supported(recording, [], recording)
    several = len(log.catalog.predicates) > 1
    notes += [f"For {listed(names)}: {note}" if several else note for note, names in concerned.items()]
    # A poll about another predicate was made by that predicate's rule, which no gate follows.
    resources = {
        name: replace(terms, cross_predicate=False) if name in ruled and terms.scope == "predicate" else terms
        for name, terms in log.catalog.resources.items()
    }
    # In a random order, as a run of one stand-in would look like a change in the traffic.
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(log)), counts))
    gated = replace(log.subset(logged), catalog=log.catalog.replaced(resources=resources, gates=gates))
    return Supported(replace(gated, labels=log.labels.take(rows)), notes, gated)


def is_selective(recording: Recording) -> bool:
    """Whether it has gaps that are not random."""
    try:
        return bool(supported(recording).notes)
    except DataError:
        return True


def unsupported_polls(recording: Recording, catalog: Catalog) -> list[str]:
    """The resources that a model of `catalog` may poll where this `supported` recording has a gate shut."""
    if not recording.catalog.gates:
        return []
    aligned = recording.aligned(catalog)
    may = aligned.open_polls(slice(None), aligned.answered()) & aligned.costs.allowed[aligned.labels.predicate]
    lacking = (may & (aligned.outcome[aligned.labels.instance] == NOT_MADE)).sum(axis=0) > STRAY_SHARE * len(aligned)
    gated = recording.catalog.gated_resources
    return list({poll.resource: None for poll in compress(catalog.polls, lacking) if poll.resource in gated})


def _rule(calls: Calls, notes: list[str], *, is_part: bool = False) -> Rule:
    """The whole log's rule. If it has none, only its top-up is used, or else a stretch of it that has one."""
    try:
        rule = learn_rule(calls, is_part=is_part)
    except UnexplainedGaps as cause:
        if len(np.unique(calls.instance[complete := calls.topped_up])) >= FEWEST_COMPLETE:
            notes.append(f"In the log, {cause}. So only the {complete.sum():,} labels of its top-up are used.")
            return Rule(calls.rows[complete], calls.rows[complete], {}, {}, list(calls.resources))
        if (stretch := _steady_stretch(calls)) is None:
            raise DataError(
                f"the log's gaps follow something that it does not show: {cause}. A model would take them for evidence;"
                f" complete a random sample with {TOP_UP}, which is then used alone"
            ) from None
        part = "last" if stretch[-1] else "first"
        notes.append(f"The log's rule changed part of the way, so only its {part} {stretch.sum():,} labels are used.")
        rule = _rule(calls.take(stretch), notes, is_part=True)
        return rule._replace(resources=list(calls.resources))
    if rule.gates:
        notes.append(
            f"The log asked {'; '.join(_described(calls, rule))}. It shows nothing of them anywhere else, so the model"
            f" keeps to that: it may stop sooner, but cannot skip a resource or change the order. {TOP_UP} lifts this."
        )
    if lacking := len(calls) - len(np.unique(rule.rows)):
        notes.append(
            f"{lacking:,} of {len(calls):,} labels lack a poll that others like them have, so those others stand in for"
            " them. Precisions and intervals count each stand-in once."
        )
    return rule


def _steady_stretch(calls: Calls) -> Bools | None:
    """[rows]: those before or after a change in the gaps. None without one, or if the labels differ across it."""
    place = np.arange(len(calls))
    change = max(best_cut(place[calls.tested, None].astype(float), made) for made in calls.made[calls.tested].T)
    if change.gain <= SIGNIFICANT:
        return None
    later = place > change.threshold
    stretch = later if later.mean() >= RECENT_ENOUGH else ~later
    is_fair = not follows_label(calls, np.ones(len(calls), dtype=bool), stretch, [])
    return stretch if is_fair and stretch.sum() >= SHORTEST_STRETCH else None


def _described(calls: Calls, rule: Rule) -> Iterator[str]:
    polls = calls.recording.catalog.polls
    for gate in next(iter(rule.gates.values())):
        name = polls[gate.poll].resource
        before = " and ".join(polls[each].resource for each in sorted(polls_read(gate.tree)))
        if not before:
            yield f"{name} too seldom to learn from"
        else:
            when = f"{before} had no opinion" if _reads_only_silence(gate.tree) else f"what {before} said called for it"
            yield f"{name} only where {when} ({rule.shares[name]:.0%} of queries)"


def _reads_only_silence(tree: Split | bool) -> bool:
    """Whether it is shut by any opinion, and reads nothing more of a response."""
    if isinstance(tree, bool):
        return True
    # A cut lies half way between two readings: under SILENT if it parts off UNASKED, at SILENT / 2 if all opinions.
    fits = tree.threshold < SILENT or (tree.threshold <= SILENT / 4 and tree.above is False)
    return fits and _reads_only_silence(tree.up_to) and _reads_only_silence(tree.above)
