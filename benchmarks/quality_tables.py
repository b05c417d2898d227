"""The tables and the plot of quality.py. `results` holds, for each recording, one dict of findings for each seed."""

from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from peers import PEERS

from askworld.report.wording import amount

OURS = "AskWorld"


def table(title, header, rows):
    if rows := list(rows):
        print(f"\n{title}\n")
        for cells in header, ["---"] * len(header), *rows:
            print("| " + " | ".join(map(str, cells)) + " |")


def mean_curve(curves, spends):
    """The mean over seeds of F1 or accuracy at each spend. A point counts as its best up to that spend."""
    each = [np.array(sorted(curve)).T for curve in curves]
    return np.mean([np.interp(spends, spend, np.maximum.accumulate(f1), left=0) for spend, f1 in each], axis=0)


def curves_of(seeds, key):
    highest = max(spend for seed in seeds for curve in seed[key].values() for spend, _ in curve)
    spends = np.geomspace(highest / 200, highest, 2000)
    return spends, {method: mean_curve([seed[key][method] for seed in seeds], spends) for method in seeds[0][key]}


def spend_to_reach(mark, spends, curve):
    return spends[np.argmax(curve >= mark)] if curve.max() >= mark else np.inf


def reaching(mark, spends, curve):
    """A cell: the spend to reach the mark, and the curve's best."""
    spend = spend_to_reach(mark, spends, curve)
    return f"{amount(spend) if spend < np.inf else 'never'} / {curve.max():.3f}"


def slowest_training(seeds):
    seconds, megabytes = np.max([seed["training"] for seed in seeds], axis=0)
    return f"{seconds:.0f} s, {megabytes:.0f} MB"


def scored(results):
    results = list(results)
    return f"{fmean(r['macro_f1'] for r in results):.3f} at {fmean(r['mean_spend'] for r in results):.4g}"


def peer_rows(results):
    for name, seeds in results.items():
        spends, curves = curves_of(seeds, "curves")
        mark = max(curves[peer].max() for peer in PEERS) - 0.01
        yield name, f"{mark:.3f}", *(reaching(mark, spends, f1) for f1 in curves.values())


def own_rows(results):
    for name, seeds in results.items():
        error = max(fmean(seed[run]["calibration_error"] for seed in seeds) for run in ("budgeted", "free"))
        runs = (scored(seed[run] for seed in seeds) for run in ("budgeted", "free"))
        yield name, seeds[0]["asked"], *runs, f"{error:.3f}", slowest_training(seeds)


def deadline_rows(results):
    for name, seeds in results.items():
        for deadline in seeds[0]["deadlines"]:
            ours, fan_out = zip(*(seed["deadlines"][deadline] for seed in seeds), strict=True)
            spend, f1 = np.mean(fan_out, axis=0)
            yield name, f"{deadline} s", scored(ours), f"{f1:.3f} at {spend:.4g}"


def precision_rows(results):
    for name, seeds in results.items():
        if "precision" not in seeds[0]:
            continue
        runs = [seed["precision"] for seed in seeds]
        held = [f"{fmean(run[side]['precision'] or np.nan for run in runs):.3f}" for side in ("yes", "no")]
        yield name, 0.95, "as labelled", *held, f"{fmean(run['coverage'] for run in runs):.0%} get a verdict"
        for wanted in seeds[0]["thinned"]:
            calls, right, recall = np.mean([list(seed["thinned"][wanted].values()) for seed in seeds], axis=0)
            precision = f"{right / calls:.3f}" if calls else "no calls"
            yield name, wanted, "10% true", precision, "", f"recall of yes {recall:.2f}"


def few_label_rows(results):
    for name, seeds in results.items():
        if "few" in seeds[0]:
            spends, curves = curves_of(seeds, "few")
            for share in 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1:
                at = np.abs(spends - share * spends[-1]).argmin()
                yield name, f"{spends[at]:.4g}", *(f"{f1[at]:.3f}" for f1 in curves.values())


def print_tables(results):
    methods = [*PEERS, "Fan-out", OURS]
    table("Mean spend to reach the mark / best F1", ["Recording", "Mark", *methods], peer_rows(results))
    own = ["Recording", "`--mean-spend`", "F1 at spend", "With no budget", "Calibration error", "Slowest training"]
    table("The default agent, scored by the referee", own, own_rows(results))
    table("Under a deadline", ["Recording", "Deadline", OURS, "Fan-out"], deadline_rows(results))
    table("At a precision", ["Recording", "Asked", "Traffic", "Yes", "No", ""], precision_rows(results))
    table("F1 with few labels", ["Recording", "Spend", *PEERS, OURS], few_label_rows(results))


def save_plot(results, path):
    figure = Figure(figsize=(3 * len(results), 3.1), layout="constrained")
    for axes, (name, seeds) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        spends, curves = curves_of(seeds, "curves")
        for method, colour in zip([*PEERS, OURS], ["#999999", "#e69f00", "#009e73", "#cc79a7", "#0050c8"], strict=True):
            axes.plot(spends, curves[method], color=colour, linewidth=2.4 if method == OURS else 1.2, label=method)
        axes.plot(spends[-1], curves["Fan-out"][-1], "kx", label="Fan-out", clip_on=False)
        best = max(f1.max() for f1 in curves.values())
        axes.set(title=name, xscale="log", xlabel="mean spend", xlim=(spends[-1] / 70, spends[-1]))
        axes.set_ylim(best - 0.13, best + 0.012)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("macro F1")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, metadata={"Date": None})
