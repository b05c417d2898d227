"""Real votes, dealt out to simulated voters of whom some are spammers.

    python benchmarks/votes_spam.py FOLDER [--voters 50] [--shares 0.2 0.4] [--only SET...] [--peers]

FOLDER is as for votes_quality.py. Spammers' answers take the place of the real votes that they were dealt. Each fit is
compared with one from which exactly the spammers were removed. Gold is used only to score.

--peers needs crowd-kit, which is not among the project's extras: pip install crowd-kit
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import precision_recall_curve

from askworld import YesRateKB
from askworld.plugins.yesrate.simulation import SPAM_KINDS, deal_votes, spoil

PAIR = ["entity", "attribute"]
SIDES = {"yes": True, "no": False}


def read(path):
    return pd.read_csv(path, keep_default_na=False, dtype=dict.fromkeys(PAIR, str))


def dealt(folder, voters, seed):
    counts = read(folder / "votes.csv.gz")
    pair, voter, said_yes = deal_votes(counts.yes.to_numpy(), counts.no.to_numpy(), voters, seed=seed)
    return counts[PAIR].iloc[pair].assign(voter=voter, vote=said_yes).reset_index(drop=True)


def fit(folder, votes, gold):
    """The gold table with our verdict and chance of yes for each pair, and each voter's weight."""
    with tempfile.TemporaryDirectory() as scratch, YesRateKB(Path(scratch, "votes.kb"), create=True) as kb:
        kb.add(votes, entities=folder / "entities.csv.gz")
        kb.fit()
        kb.export(Path(scratch, "calls.csv"))
        calls = gold.merge(read(Path(scratch, "calls.csv")), on=PAIR, how="left").fillna({"confidence": 0.5})
        weights = pd.Series({int(voter.voter): voter.weight for voter in kb.voters()})
    return calls.assign(chance=calls.confidence.where(calls.yes_rate > 0.5, 1 - calls.confidence)), weights


def scores(calls, side):
    """The precision and recall of one verdict. With no calls, the precision is NaN."""
    called, truth = calls.verdict == side, calls.label == SIDES[side]
    return truth[called].mean(), called[truth].mean()


def recall_at(precision, chance, labels, side):
    """The most recall that any threshold gives at this precision, in hindsight. A pair with no chance gets no call."""
    truth, known = labels == SIDES[side], chance.notna()
    precisions, recalls, _ = precision_recall_curve(truth[known], chance[known] * (1 if SIDES[side] else -1))
    return recalls[precisions >= precision].max() * truth[known].sum() / truth.sum()


def peer_chances(method, votes, gold):
    """A peer's chance of yes for each gold pair: as it comes, and with each attribute's base rate as its prior."""
    tasks = votes.groupby(PAIR).ngroup()
    answers = pd.DataFrame({"task": tasks, "worker": votes.voter, "label": votes.vote.astype(int)})
    found = method.fit_predict_proba(answers)[1].clip(1e-9, 1 - 1e-9)
    pairs = votes[PAIR].assign(chance=found[tasks].to_numpy()).drop_duplicates(PAIR)
    overall, by_attribute = pairs.chance.mean(), pairs.groupby("attribute").chance
    base = (by_attribute.transform("sum") + overall) / (by_attribute.transform("size") + 1)
    pairs["shifted"] = expit(logit(pairs.chance) + logit(base) - logit(overall))
    merged = gold.merge(pairs, on=PAIR, how="left")
    return merged.chance, merged.shifted


def peer_cells(votes, calls):
    """For each class, the recall of ours / Dawid-Skene / MACE at our precision, then at 0.95 on voted pairs only."""
    from crowdkit.aggregation import MACE, DawidSkene

    # MACE's restarts all begin from the same seed, so one gives what the default ten do.
    peers = [peer_chances(method, votes, calls[PAIR]) for method in (DawidSkene(), MACE(n_restarts=1))]
    voted = peers[0][0].notna()
    for side in SIDES:
        precision, recall = scores(calls, side)
        if np.isnan(precision):
            yield "no calls"
        else:
            theirs = (max(recall_at(precision, chance, calls.label, side) for chance in peer) for peer in peers)
            yield slashed(recall, *theirs)
        methods = [[calls.chance], *peers]
        yield slashed(
            *(max(recall_at(0.95, chance[voted], calls.label[voted], side) for chance in each) for each in methods)
        )


def slashed(*figures):
    return " / ".join("–" if np.isnan(figure) else f"{figure:.3f}" for figure in figures)


def measure(folder, args):
    gold, honest = read(folder / "gold.csv.gz"), dealt(folder, args.voters, args.seed)
    for share in 0, *args.shares:
        spam = honest.voter < share * args.voters
        cleaned, _ = fit(folder, honest[~spam].drop(columns="voter"), gold)
        for kind in SPAM_KINDS if share else [""]:
            votes = honest.copy()
            if share:
                votes.loc[spam, "vote"] = spoil(votes.vote[spam].to_numpy(), kind, seed=args.seed)
            start = time.process_time()
            calls, weights = fit(folder, votes, gold)
            spammer = weights.index < share * args.voters
            cells = [
                f"`{folder.name}`",
                f"{spam.mean():.0%} {kind}" if share else "none",
                *(slashed(*scores(calls, side), scores(cleaned, side)[1]) for side in SIDES),
                slashed(weights[~spammer].mean(), weights[spammer].mean()),
                f"{time.process_time() - start:.0f}",
                *(peer_cells(votes, calls) if args.peers else []),
            ]
            print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--voters", type=int, default=50)
    parser.add_argument("--shares", type=float, nargs="*", default=[0.2, 0.4], help="of voters who spam")
    parser.add_argument("--only", nargs="+", metavar="SET")
    parser.add_argument("--peers", action="store_true", help="also crowd-kit's Dawid-Skene and MACE")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    header = ["Set", "Spam", *(f"{side}: precision / recall / recall without the spammers" for side in SIDES)]
    header += ["Mean weight: honest / spammers", "CPU s"]
    if args.peers:
        header += [
            f"{side}, {where}: ours / Dawid-Skene / MACE"
            for side in SIDES
            for where in ("recall at our precision", "recall at 0.95 on voted pairs")
        ]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for votes in sorted(args.folder.glob("*/votes.csv.gz")):
        if not args.only or votes.parent.name in args.only:
            measure(votes.parent, args)


if __name__ == "__main__":
    main()
