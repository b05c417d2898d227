"""Quality against spend on real recordings: the default agent beside its peers, as a mean over seeds.

python benchmarks/quality.py DATA/recordings --referee referee.py [--keep FOLDER] [--plot quality.svg]

Every figure for AskWorld comes from `askworld train` and `askworld.batch`, scored on the test split by the referee.
"""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
from quality_tables import print_tables, save_plot
from refereed import Refereed, kept, measure_all, options, peer_curves, some_labels, trained

import askworld
from askworld.core.catalog import Catalog
from askworld.core.query import Limits
from askworld.core.replay import replay

# What to report on each recording. Nothing here reaches training.
SPENDS = {"freebase-nell": 16, "llm-mcq": 480, "sentiment-apis": 1.7, "thyroid": 23.5}
DEADLINES = {"llm-mcq": [(0.3, 790), (0.5, 790), (1, 790), (2, 790)]}
PRECISION_CAPS = {"freebase-nell": 64}
FEW_LABELS = {"llm-mcq": 300, "sentiment-apis": 300}


def thinned(run, seed, **budget):
    """Calls, precision and recall of "yes" when only a tenth of the test queries are true."""
    test = run.recording.testing()
    true, false = np.flatnonzero(test.labels.truth), np.flatnonzero(~test.labels.truth)
    few = np.random.default_rng(seed).choice(true, len(false) // 9, replace=False)
    part = test.subset(np.sort(np.concatenate([few, false])))
    answers = [json.loads(line) for line in run.answers(part, **budget).read_text("utf-8").splitlines()]
    right = part.labels.truth[[answer["verdict"] == "yes" for answer in answers]]
    return {"calls": len(right), "right": right.sum(), "recall": right.sum() / len(few)}


def own_curve(policy, test):
    runs = (replay(policy, test, Limits(mean_spend=spend)) for spend in peers.caps(test))
    return [peers.point(test, run.spent, run.says_yes) for run in runs]


def few_labels(recording, count, seed):
    """One predicate of the recording, with only `count` of its training labels."""
    catalog = recording.catalog
    one = recording.aligned(Catalog(catalog.predicates[:1], catalog.polls, catalog.features, catalog.resources))
    return some_labels(one, count, seed), one.testing()


def measure(arguments, keep, folder, seed):
    """Everything for one recording and seed."""
    name, recording = folder.name, askworld.read_recording(folder)
    train, test, stem = recording.training(), recording.testing(), keep / f"{name}-{seed}"
    model, cost = trained(folder, stem, seed)
    found = {"training": cost}
    fan_out = partial(peers.fan_out, train, test, seed, model.policy.integrator)
    found["curves"] = peer_curves(peers.PEERS, stem, train, test, seed)
    found["curves"] |= {"Fan-out": fan_out(), "AskWorld": own_curve(model.policy, test)}
    with TemporaryDirectory() as scratch:
        run = Refereed(arguments.referee, folder, recording, model, Path(scratch))
        found["asked"] = SPENDS.get(name, recording.costs.total_price / 4)
        found["budgeted"], found["free"] = run(mean_spend=found["asked"]), run()
        found["deadlines"] = {
            deadline: (run(deadline=deadline, mean_spend=spend), fan_out(deadline)[0])
            for deadline, spend in DEADLINES.get(name, ())
        }
        if cap := PRECISION_CAPS.get(name):
            found["precision"] = run(precision=0.95, max_spend=cap)
            found["thinned"] = {each: thinned(run, seed, precision=each, max_spend=cap) for each in (0.95, 0.8)}
    if name in FEW_LABELS:
        train, test = few_labels(recording, FEW_LABELS[name], seed)
        found["few"] = peer_curves(peers.PEERS, f"{stem}-few", train, test, seed)
        found["few"]["AskWorld"] = kept(
            Path(f"{stem}.few"), lambda: own_curve(askworld.train(train, seed=seed).policy, test)
        )
    return found


def main():
    parser = options(__doc__)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    results = measure_all(measure, arguments, of_values=False)
    print_tables(results)
    if arguments.plot:
        save_plot(results, arguments.plot)


if __name__ == "__main__":
    main()
