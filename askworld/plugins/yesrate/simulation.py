"""Simulated crowds with known yes rates, for tests, benchmarks and trying things out."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from askworld.data.files import PathLike
from askworld.data.tables import write_table

from .beliefs import Values

TRAITS = 4
WORDS_A_TRAIT = 40
WORDS_A_TEXT = 12
SPAM_KINDS = ("random", "always yes", "always no", "contrary")


@dataclass(frozen=True)
class Simulation:
    """A crowd's true yes rates, vote counts, gold labels and texts. Entity `e7` is row 7, attribute `a3` column 3."""

    theta: Values
    yes: Values
    no: Values
    gold: Values
    texts: list[str]

    def write(self, folder: PathLike, *, gold: bool = True) -> None:
        """Write votes.csv, entities.csv and, if `gold`, gold.csv into an existing `folder`."""
        rows, columns = np.nonzero(self.yes + self.no)
        votes = zip(rows, columns, self.yes[rows, columns], self.no[rows, columns], strict=True)
        write_table(
            Path(folder, "votes.csv"),
            ["entity", "attribute", "yes", "no"],
            ((f"e{row}", f"a{column}", yes, no) for row, column, yes, no in votes),
        )
        texts = ((f"e{row}", text) for row, text in enumerate(self.texts))
        write_table(Path(folder, "entities.csv"), ["entity", "text"], texts)
        if gold:
            pairs = product(*map(range, self.gold.shape))
            labels = ((f"e{row}", f"a{column}", int(self.gold[row, column])) for row, column in pairs)
            write_table(Path(folder, "gold.csv"), ["entity", "attribute", "label"], labels)


def simulate(
    entities: int,
    attributes: int,
    *,
    voted: float = 0.4,
    mean_votes: float = 2.0,
    tau: float = 6.0,
    signal: float = 3.0,
    bias: float = -1.0,
    seed: int = 0,
) -> Simulation:
    """Simulate a crowd, in which hidden traits drive both an entity's words and its yes rates θ ~ Beta(μτ, (1 - μ)τ).

    Args:
        entities: How many entities.
        attributes: How many attributes.
        voted: The share of pairs that get votes.
        mean_votes: The mean of their geometric number of votes.
        tau: τ. The higher it is, the closer θ lies to μ.
        signal: About the standard deviation of logit μ.
        bias: The mean of logit μ.
        seed: Seeds every draw.

    Returns:
        The crowd. Each gold label is the majority of three more votes.
    """
    random = np.random.default_rng(seed)
    traits = random.normal(size=(entities, TRAITS))
    loadings = random.normal(scale=signal / TRAITS**0.5, size=(TRAITS, attributes))
    theta = np.empty((entities, attributes))
    yes, no, gold = (np.empty(theta.shape, kind) for kind in (np.int16, np.int16, bool))
    for column, offset in enumerate(random.normal(bias, size=attributes)):
        mu = (1 / (1 + np.exp(-offset - traits @ loadings[:, column]))).clip(1e-9, 1 - 1e-9)
        theta[:, column] = rates = random.beta(mu * tau, (1 - mu) * tau)
        votes = random.geometric(1 / mean_votes, entities) * (random.random(entities) < voted)
        yes[:, column] = random.binomial(votes, rates)
        no[:, column] = votes - yes[:, column]
        gold[:, column] = random.binomial(3, rates) >= 2
    return Simulation(theta, yes, no, gold, _describe(traits, random))


def deal_votes(yes: Values, no: Values, voters: int, *, seed: int = 0) -> tuple[Values, Values, Values]:
    """Deal counted votes out to simulated voters, at random, so that nobody votes twice on a pair.

    Args:
        yes: The number of yes votes on each pair.
        no: The number of no votes on each pair.
        voters: How many voters. A pair with more votes than that gets voters of its own for the rest.
        seed: Seeds the deal.

    Returns:
        For each vote: the place of its pair in `yes` and `no`, its voter's number, and whether it says yes.
    """
    random, votes = np.random.default_rng(seed), yes + no
    pair = np.repeat(np.arange(len(votes)), votes)
    turn = np.arange(len(pair)) - np.repeat(votes.cumsum() - votes, votes)
    # Steps of one length, which shares no factor with the number of voters, reach each voter once.
    lengths = np.flatnonzero(np.gcd(np.arange(voters), voters) == 1)
    first, step = random.integers(voters, size=len(votes)), random.choice(lengths, len(votes))
    voter = random.permutation(voters)[(first[pair] + turn * step[pair]) % voters]
    return pair, np.where(turn < voters, voter, turn), turn < yes[pair]


def spoil(said_yes: Values, kind: str, *, seed: int = 0) -> Values:
    """Return what a spammer says in place of these votes. `kind` is one of `SPAM_KINDS`."""
    if kind == "random":
        return np.random.default_rng(seed).random(len(said_yes)) < 0.5
    return ~said_yes if kind == "contrary" else np.full(len(said_yes), {"always yes": True, "always no": False}[kind])


def _describe(traits: Values, random: np.random.Generator) -> list[str]:
    """Each word names a noisy level of one trait."""
    about = np.arange(WORDS_A_TEXT) % TRAITS
    seen = traits[:, about] + random.normal(scale=0.7, size=(len(traits), WORDS_A_TEXT))
    levels = ((seen / 6 + 0.5) * WORDS_A_TRAIT).astype(int).clip(0, WORDS_A_TRAIT - 1)
    words = np.array(
        ["".join(letters) for letters in random.choice(list("abdefgiklmnoprstu"), (TRAITS * WORDS_A_TRAIT, 6))], object
    )
    return list(map(" ".join, words[about * WORDS_A_TRAIT + levels]))
