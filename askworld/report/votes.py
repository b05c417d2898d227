"""The report of `askworld votes evaluate`."""

from collections import Counter

import numpy as np
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from askworld.data.files import PathLike
from askworld.plugins.yesrate import Voter
from askworld.plugins.yesrate.evaluation import KBEvaluation, ReliabilityCurve
from askworld.report.page import Cell, Page

HEAT_MAP_ATTRIBUTES = 24
SHOWN_VOTERS = 50


def save_report(evaluation: KBEvaluation, path: PathLike) -> None:
    """Write the evaluation of a yes-rate knowledge base as one self-contained HTML page.

    Args:
        evaluation: What `YesRateKB.evaluate` returned.
        path: The file to write or replace.
    """
    fit = evaluation.fit
    page = Page("Yes-rate knowledge base", f"Priors from the {fit.settings.network} network")
    page.headlines(
        {
            "entities": f"{fit.entities:,}",
            "attributes": f"{fit.attributes:,}",
            "pairs with votes": f"{fit.voted_pairs:,}",
            "held-out log loss": f"{fit.loss:.3f}",
            "that of base rates": f"{fit.base_loss:.3f}",
        }
    )
    if evaluation.promised:
        _add_promise(page, evaluation)
    if evaluation.scores:
        _add_scores(page, evaluation)
    if evaluation.voters:
        _add_voters(page, evaluation.voters)
    page.section("Calibration", "Each prior is held out from its pair's votes. Calibrated ones follow the diagonal.")
    for curve in evaluation.reliability:
        _add_reliability(page, curve)
    _add_tau_histogram(page, evaluation)
    if len(evaluation.attributes) > 1:
        _add_relatedness(page, evaluation)
    page.save(path)


def _add_promise(page: Page, evaluation: KBEvaluation) -> None:
    page.section(
        "The promise",
        "A call is right if it agrees with the majority of three fresh voters. The estimate and its 95% lower bound"
        " come from held-out votes, at the worst of the multiples of τ that those votes leave possible.",
    )
    rows = [
        [
            side,
            promised.status,
            *map(_number, (promised.target, promised.threshold, promised.estimate, promised.bound)),
            "{:.2g} to {:.2g}".format(*promised.tau_factors),
        ]
        for side, promised in evaluation.promised.items()
    ]
    page.table(["Class", "Status", "Target", "Least confidence", "Estimate", "Bound", "τ times"], rows, names=2)


def _add_scores(page: Page, evaluation: KBEvaluation) -> None:
    page.section(f"Against {evaluation.gold_labels:,} gold labels", "Intervals are exact, at 90%.")
    if evaluation.fit.gold_labels:
        page.text("The fit was given gold labels. If these are the same, its precision here is no test.", warning=True)
    rows: list[list[str | Cell]] = [
        [
            rule,
            side,
            f"{score.calls:,}",
            _with_interval(score.precision, score.precision_interval),
            _with_interval(score.recall, score.recall_interval),
            _number(score.f1),
        ]
        for rule, sides in evaluation.scores.items()
        for side, score in sides.items()
    ]
    page.table(["Rule", "Class", "Calls", "Precision", "Recall", "F1"], rows, names=2, marked=(0, 1))


def _add_voters(page: Page, voters: list[Voter]) -> None:
    page.section(
        "Voters",
        "A vote counts by its voter's weight, the chance that they are honest. Beside each share is an honest voter's"
        " on the same pairs. Evidence is how many times likelier the votes are from an honest voter than"
        " from a spammer, as a power of ten.",
    )
    page.headlines({kind: f"{count:,}" for kind, count in Counter(voter.kind for voter in voters).most_common()})
    rows: list[list[str | Cell]] = [
        [
            voter.voter,
            voter.kind,
            Cell(f"{voter.weight:.2f}", bar=voter.weight),
            f"{voter.votes:,}",
            _beside_expected(voter.yes_share, voter.expected_yes),
            _beside_expected(voter.agreement, voter.expected_agreement),
            "–" if voter.evidence is None else f"{voter.evidence:+.1f}",
        ]
        for voter in voters[:SHOWN_VOTERS]
    ]
    page.table(["Voter", "Kind", "Weight", "Votes", "Says yes", "Agrees with the rest", "Evidence"], rows, names=2)
    if len(voters) > SHOWN_VOTERS:
        page.text(f"These are the {SHOWN_VOTERS} least trusted of {len(voters):,}; askworld votes voters lists all.")


def _add_reliability(page: Page, curve: ReliabilityCurve) -> None:
    outcome = f"{curve.yes} yes and {curve.votes - curve.yes} no"
    if not curve.pairs:
        page.text(f"Too few pairs have {curve.votes} votes to plot {outcome}.")
        return
    observed = np.array(curve.observed)
    with page.figure(f"Q-Q plot for {outcome}, on {sum(curve.pairs):,} pairs; bars are two standard errors") as axes:
        axes.axline((0, 0), slope=1, color="#94a3b8", linestyle="--")
        axes.errorbar(curve.predicted, observed, 2 * np.sqrt(observed * (1 - observed) / curve.pairs), marker="o")
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted chance", ylabel="Observed share")


def _add_tau_histogram(page: Page, evaluation: KBEvaluation) -> None:
    with page.figure("τ: how many votes each prior is worth") as axes:
        axes.stairs(evaluation.tau_counts, evaluation.tau_edges, fill=True)
        axes.set(xlabel="τ", ylabel="Pairs")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.xaxis.set_minor_formatter(NullFormatter())


def _add_relatedness(page: Page, evaluation: KBEvaluation) -> None:
    page.section("Relatedness", "Entities on which two attributes' majorities agree, less those where they disagree.")
    matrix = np.array(evaluation.relatedness)
    # The strongest links of either sign, since agreeing on "no" would otherwise crowd out every opposition.
    strongest = np.column_stack([np.argsort(-matrix.max(axis=1)), np.argsort(matrix.min(axis=1))]).ravel()
    shown = np.array(list(dict.fromkeys(strongest))[:HEAT_MAP_ATTRIBUTES])
    shown = shown[np.argsort(matrix[shown].sum(axis=1))]
    names = [evaluation.attributes[column][:28] for column in shown]
    matrix = matrix[np.ix_(shown, shown)]
    limit = max(np.abs(matrix).max(), 1e-6)
    with page.figure(
        f"{len(shown)} of {len(evaluation.attributes):,} attributes, as shares of all entities", wide=True
    ) as axes:
        axes.figure.set_figheight(7)  # type: ignore[union-attr]
        axes.figure.colorbar(axes.pcolormesh(matrix, cmap="RdBu", vmin=-limit, vmax=limit))
        axes.set_xticks(np.arange(len(shown)) + 0.5, names, rotation=45, ha="right")
        axes.set_yticks(np.arange(len(shown)) + 0.5, names)
        axes.grid(False)


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def _beside_expected(share: float | None, expected: float | None) -> Cell:
    return Cell(_number(share), "" if expected is None else f"against {expected:.3f}")


def _with_interval(value: float | None, interval: tuple[float, float]) -> Cell:
    return Cell(_number(value), "" if value is None else "{:.3f}–{:.3f}".format(*interval), value)
