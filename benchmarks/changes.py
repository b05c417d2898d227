"""How soon a changed resource is caught, whether the precision holds meanwhile, and how often the alarm is false, and
what the checks cost.

python benchmarks/changes.py RECORDING... [--split test] [--queries 100000] [--throughput]

The responses are real and the changes are simulated. Traffic is drawn at random from held-out labels, each draw under a
new id. By default those are a quarter of the training labels, for development.
"""

import argparse
import logging
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import askworld
from askworld.certify.monitor import ChangeMonitor
from askworld.certify.ranges import ScoreRanges
from askworld.core.query import Budget
from askworld.jobs.loop import answer_in_blocks
from askworld.jobs.replaying import ReplayRunner
from askworld.testing import recorded_resources
from askworld.world.steering import Steering

BEFORE, AFTER = 1000, 3000  # queries
BASE_RATES = (0.02, 0.2, None, 0.8, 0.98)
PRECISION = 0.9
TIMED_LIVE, TIMED_REPLAY, TIMINGS = 3000, 12_000, 5


def stamp(scores, share, rng):
    return np.where(rng.random((len(scores), 1)) < share, np.nanquantile(scores, 0.9, method="nearest"), scores)


def inverted(scores, rng):
    """Each score at the opposite quantile."""
    ordered, given = np.sort(scores[~np.isnan(scores)]), ~np.isnan(scores)
    return np.where(given, ordered[::-1].take(ordered.searchsorted(scores), mode="clip"), np.nan)


CHANGES = {
    "scale x100": lambda scores, rng: 100 * scores,
    "sentinel -1 in half": lambda scores, rng: np.where(rng.random((len(scores), 1)) < 0.5, -1.0, scores),
    "rubber stamp": lambda scores, rng: stamp(scores, 1, rng),
    "stamp on half": lambda scores, rng: stamp(scores, 0.5, rng),
    "no coverage": lambda scores, rng: scores * np.nan,
    "inverted": inverted,
    "unrelated to the query": lambda scores, rng: rng.permutation(scores),
}


def traffic(labels, size, rng, base_rate=None):
    weight = np.ones(len(labels.truth))
    if base_rate is not None:
        weight = np.where(labels.truth, base_rate / labels.truth.sum(), (1 - base_rate) / (~labels.truth).sum())
    return labels.take(rng.choice(len(weight), size, p=weight / weight.sum()))


def drawn(recording, labels):
    """A recording of these labels, each under an id of its own, since the monitor skips repeats."""
    return replace(
        recording,
        instances=list(map(str, range(len(labels.truth)))),
        labels=labels._replace(instance=np.arange(len(labels.truth))),
        fields={},
        whole=None,
        **{name: getattr(recording, name)[labels.instance] for name in ("outcome", "seconds", "scores")},
    )


def started(model, recording):
    """A steering, a runner, and the recording's queries."""
    steering, labels = Steering(model, recording.resources), recording.labels
    queries = list(zip(labels.instance.tolist(), labels.predicate.tolist(), strict=True))
    return steering, ReplayRunner(model, recording, steering.monitor), queries


def answered(model, recording, labels=None, **options):
    steering, runner, queries = started(model, recording if labels is None else drawn(recording, labels))
    blocks = answer_in_blocks(queries, len(queries), runner, steering, Budget.of(**options))
    return [answer for block in blocks for answer in block], steering.monitor


def in_file_order(model, recording):
    """Real responses drift over time, which random draws hide."""
    answers, monitor = answered(model, recording)
    without = sum(bool(answer.unavailable) for answer in answers)
    return f"in file order, {len(monitor.changes)} alarms, and {without} of {len(answers):,} rows without a resource"


def false_alarms(model, recording, queries, rng):
    spend = np.mean([answer.spent for answer in answered(model, recording, traffic(recording.labels, 1000, rng))[0]])
    budgets = [{}, {"mean_spend": spend / 8}, {"max_spend": spend / 2}, {"precision": PRECISION, "concurrency": 1}]
    alarms = []
    for options in budgets:
        for rate in BASE_RATES:
            labels = traffic(recording.labels, queries // len(budgets) // len(BASE_RATES), rng, rate)
            alarms += [
                (each.resource, rate, *options) for each in answered(model, recording, labels, **options)[1].changes
            ]
    return alarms


def with_change(recording, resource, change, rng):
    """The recording, followed by a copy of each instance to which the resource responds in the changed way."""
    own = np.isin(recording.catalog.feature_poll, recording.catalog.polls_of[resource])
    scores = recording.scores.copy()
    scores[:, own] = change(scores[:, own], rng)
    return replace(
        recording,
        instances=[*recording.instances, *(f"{name} later" for name in recording.instances)],
        outcome=np.vstack([recording.outcome] * 2),
        seconds=np.vstack([recording.seconds] * 2),
        scores=np.vstack([recording.scores, scores]),
    )


def responses_until_caught(model, recording, labels, resource):
    """Run a few queries at a time, as a server does. Also gives the other resources that were blamed."""
    (steering, runner, queries), responses = started(model, drawn(recording, labels)), 0
    limits = {name: steering.limits(Budget.of(precision=PRECISION), name) for name in model.catalog.predicates}
    runner.run(queries[:BEFORE], limits)
    for first in range(BEFORE, len(queries), 8):
        results = runner.run(queries[first : first + 8], limits)
        responses += sum(any(poll.resource == resource for poll in result.polls) for result in results)
        if resource in steering.monitor.changed:
            break
    return responses if resource in steering.monitor.changed else np.inf, len({*steering.monitor.changed} - {resource})


def precision_and_coverage(answers, truth):
    verdicts = np.array([answer.verdict for answer in answers])
    right = [truth[verdicts == side] == (side == "yes") for side in ("yes", "no")]
    return min((each.mean() for each in right if len(each)), default=np.nan), np.mean(verdicts != "unknown")


def scores_unchecked(ranges, poll, scores):
    """`ScoreRanges.features`, less its checks."""
    found = []
    for about, score in scores.items():
        for signal, value in score.items() if isinstance(score, dict) else (("", score),):
            if (accepted := ranges._by_feature.get((poll, about, signal))) is not None:
                found.append((accepted[0], value))
    return found


@contextmanager
def without_checks():
    with (
        patch.multiple(ChangeMonitor, observe=lambda *_: None, confirmed=lambda *_: True),
        patch.multiple(
            ScoreRanges, features=scores_unchecked, rejected=lambda _, data: np.zeros(data.outcome.shape, dtype=bool)
        ),
    ):
        yield


def throughput_lost(model, recording, rng):
    """Queries a CPU-second with the checks and without, live and in a replayed batch. Each is the best of a few runs.

    Live sources answer at once, which is the worst case.
    """
    labels = traffic(recording.labels, TIMED_REPLAY, rng)
    recording = drawn(recording, labels)
    predicates = np.take(recording.catalog.predicates, labels.predicate)
    table = pd.DataFrame({"instance": recording.instances, "predicate": predicates})

    def live():
        with askworld.open(model, resources=recorded_resources(recording, delays=False)) as world:
            return sum(1 for _ in world.ask_many(table[:TIMED_LIVE]))

    def replayed():
        with TemporaryDirectory() as folder:
            return askworld.batch(model, table, Path(folder, "answers.jsonl"), replay=recording).rows

    def speed(run, checks):
        with checks():
            began = time.process_time()
            return run() / (time.process_time() - began)

    for run in live, replayed:
        speeds = [[speed(run, checks) for checks in (nullcontext, without_checks)] for _ in range(TIMINGS)]
        checked, unchecked = np.max(speeds, axis=0)
        yield f"{run.__name__} {checked:,.0f} against {unchecked:,.0f} a second ({1 - checked / unchecked:.1%} lost)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    parser.add_argument("--queries", type=int, default=100_000, help="of unchanged traffic, for each recording")
    parser.add_argument("--throughput", action="store_true", help="measure only what the checks cost")
    arguments, rng, found = parser.parse_args(), np.random.default_rng(0), defaultdict(list)
    logging.disable(logging.WARNING)
    for path in arguments.recordings:
        recording = askworld.read_recording(path)
        if arguments.split == "validation":
            recording = recording.training()
            recording = replace(recording, labels=recording.labels._replace(test=recording.folds(4, 0) == 0))
        model = askworld.train(recording)
        held_out = recording.aligned(model.catalog).testing()
        print(f"{path.name}:", "; ".join(throughput_lost(model, held_out, np.random.default_rng(0))), flush=True)
        if arguments.throughput:
            continue
        print(f"{path.name}:", in_file_order(model, held_out), flush=True)
        alarms = false_alarms(model, held_out, arguments.queries, rng)
        print(f"{path.name}: {len(alarms)} false alarms in {arguments.queries:,} queries", *set(alarms), flush=True)

        labels = traffic(held_out.labels, BEFORE + AFTER, rng)
        usual, _ = answered(model, held_out, labels, precision=PRECISION)
        polls = [poll for answer in usual for poll in answer.polls if poll.scores and poll.price]
        names = [poll.resource for poll in polls]
        dearest = max(set(names), key=lambda name: sum(poll.price for poll in polls if poll.resource == name))
        labels.instance[BEFORE:] += len(held_out.instances)
        for resource in dict.fromkeys([max(set(names), key=names.count), dearest]):
            for name, change in CHANGES.items():
                changed = with_change(held_out, resource, change, rng)
                before, after = np.vsplit(changed.scores, 2)
                if np.mean(((before != after) & ~np.isnan(before)).any(axis=1)) < 0.3:
                    continue  # such as a flag that is nearly always 0, times 100
                answers, _ = answered(model, changed, labels, precision=PRECISION)
                row = (
                    *responses_until_caught(model, changed, labels, resource),
                    *precision_and_coverage(answers, labels.truth),
                )
                found[name].append(row)
                print(f"  {resource}, {name}:", *(f"{figure:.3g}" for figure in row), flush=True)

    if arguments.throughput:
        return
    print(
        "\n| Change | Caught within 50 | Median responses | Most | Others blamed | Lowest precision | Mean coverage |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, rows in found.items():
        responses, blamed, precision, coverage = np.transpose(rows)
        print(
            f"| {name} | {np.sum(responses <= 50)} of {len(rows)} | {np.median(responses):.0f} | {responses.max():.0f}"
            f" | {blamed.sum():.0f} | {np.nanmin(precision):.3f} | {coverage.mean():.2f} |"
        )


if __name__ == "__main__":
    main()
