"""Reproduce the two figures of the AskWorld paper (Samadi et al., IJCAI 2015) on a recording's test split.

python benchmarks/paper.py RECORDING [--figures docs/figures] [--models FOLDER]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

import askworld
from askworld.agents.ordered import OrderedPolicy
from askworld.core.metrics import macro_f1
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.integrators.svm_training import fit_svm

PANELS = {
    "The paper's methods": (
        *("value-iteration", "pql", "multiple-greedy", "single-greedy", "greedy-miser", "random-plus", "random"),
    ),
    "The other agents": ("value-iteration", "voi", "ppo", "pql-rich", "dqn", "fan-out", "waterfall"),
}
MARKERS = "osD^vPX"
RECALLS = np.linspace(0.05, 1, 39)


def f1_of(run, test):
    return macro_f1(test.labels.predicate, test.labels.truth, run.says_yes)


def mean_precision(run, test):
    """At each of RECALLS, the best precision that reaches it, averaged over predicates."""
    curves = []
    for predicate in np.unique(test.labels.predicate):
        rows = test.labels.predicate == predicate
        precision, recall, _ = precision_recall_curve(test.labels.truth[rows], run.belief[rows])
        curves.append([precision[recall >= level].max() for level in RECALLS])
    return np.mean(curves, axis=0)


def predicates_figure(recording):
    """The paper's Figure 2: does polling about other predicates help?"""
    train, test, catalog = recording.training(), recording.testing(), recording.catalog
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    everything = np.broadcast_to(np.arange(len(catalog.polls)), (2, *catalog.own.shape))
    print("| Polls about | Macro F1 | Precision at recall 0.75 |\n|---|---|---|")
    for name, usable in {"all predicates": None, "the query's predicate": catalog.own[train.labels.predicate]}.items():
        policy = OrderedPolicy(fit_svm(train, 0, usable).integrator, everything)
        run = replay(policy, test, Limits())
        precision = mean_precision(run, test)
        axes.plot(RECALLS, precision, label=f"Polls about {name} (F1 {f1_of(run, test):.2f})")
        print(f"| {name} | {f1_of(run, test):.3f} | {np.interp(0.75, RECALLS, precision):.3f} |")
    axes.set(xlabel="Recall", ylabel="Precision, mean over predicates", xlim=(0, 1), ylim=(0.5, 1.01))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return figure


def trained(recording, agent, folder):
    """The agent's model, and the CPU time that it took; None if it was found in `folder`."""
    path, seconds = folder / f"{agent}.askworld", None
    if not path.exists():
        start = time.process_time()
        askworld.train(recording, agent).save(path)
        seconds = time.process_time() - start
    return askworld.Model.load(path), seconds


def budget_figure(recording, folder):
    """The paper's Figure 3: F1 against budget, from one model for each agent."""
    total = recording.costs.price.sum()
    budgets = [*(2**power for power in range(1, int(np.log2(total)) + 1)), total]
    print("\n| Agent |", " | ".join(f"{budget:g}" for budget in budgets), "| Training, CPU s |")
    print("|---" * (len(budgets) + 2) + "|")
    curves = {}
    for agent in dict.fromkeys(name for names in PANELS.values() for name in names):
        model, seconds = trained(recording, agent, folder)
        test = recording.aligned(model.catalog).testing()
        curves[agent] = [f1_of(replay(model.policy, test, Limits(max_spend=budget)), test) for budget in budgets]
        took = "kept" if seconds is None else f"{seconds:.0f}"
        print(f"| `{agent}` |", " | ".join(f"{f1:.3f}" for f1 in curves[agent]), f"| {took} |", flush=True)

    figure, best = Figure((11, 8), layout="constrained"), max(map(max, curves.values()))
    for (whole, close), (title, agents) in zip(figure.subplots(2, 2, sharey="row").T, PANELS.items(), strict=True):
        for axes in whole, close:
            for agent, marker in zip(agents, MARKERS, strict=True):
                axes.plot(budgets, curves[agent], marker=marker, markersize=4, linewidth=1.3, label=agent)
            axes.set(xlabel="Budget (max_spend)", ylabel="Macro F1", xscale="log")
            axes.set_xticks(budgets, [f"{budget:g}" for budget in budgets])
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        whole.set(title=title)
        close.set(title="Close up", ylim=(best - 0.13, best + 0.005))
        whole.legend(loc="lower right")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    parser.add_argument("--models", type=Path, help="keep this recording's models here, and reuse any found")
    arguments = parser.parse_args()
    recording = askworld.read_recording(arguments.recording)
    with tempfile.TemporaryDirectory() as scratch:
        models = arguments.models or Path(scratch)
        for folder in arguments.figures, models:
            folder.mkdir(parents=True, exist_ok=True)
        predicates_figure(recording).savefig(arguments.figures / "paper-predicates.png", dpi=110)
        budget_figure(recording, models).savefig(arguments.figures / "paper-budget.png", dpi=110)


if __name__ == "__main__":
    main()
