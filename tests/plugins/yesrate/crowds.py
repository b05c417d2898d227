"""One simulated crowd, fitted once, that tests copy."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from askworld import YesRateKB
from askworld.plugins.yesrate import Belief
from askworld.plugins.yesrate.loading import read_blocks
from askworld.plugins.yesrate.simulation import deal_votes, simulate

COLD = 40  # The first entities have text and no votes.


def fit_to(crowd, folder, **settings):
    crowd.write(folder)
    with YesRateKB(Path(folder, "votes.kb"), create=True) as kb:
        kb.add(Path(folder, "votes.csv"), entities=Path(folder, "entities.csv"))
        return kb.fit(**settings)


def beliefs(kb, shape):
    found = [kb.belief(f"e{row}", f"a{column}") for row, column in np.ndindex(shape)]
    return Belief(*np.array([(each.mu, each.tau, each.yes, each.no) for each in found]).T.reshape(4, *shape))


def counts(*rows):
    return pd.DataFrame(rows, columns=["entity", "attribute", "yes", "no"])


def ballots(crowd, voters, seed=0):
    """The crowd's votes, one a row, dealt out to voters and in the order that they were cast."""
    pair, voter, said_yes = deal_votes(crowd.yes.ravel(), crowd.no.ravel(), voters, seed=seed)
    entity, attribute = np.divmod(pair, crowd.yes.shape[1])
    names = {"entity": np.char.mod("e%d", entity), "attribute": np.char.mod("a%d", attribute)}
    table = pd.DataFrame(names | {"vote": said_yes, "voter": voter})
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def texts(crowd):
    return pd.DataFrame({"entity": [f"e{row}" for row in range(len(crowd.texts))], "text": crowd.texts})


def tally(kb, entity, attribute):
    belief = kb.belief(entity, attribute)
    return belief and (belief.yes, belief.no)


def tallies(kb):
    """Every pair's weighted votes, by name."""
    with kb._database.reading() as connection:
        return {
            (block.entities[int(row)], block.attributes[int(column)]): (yes, no)
            for block in read_blocks(connection)
            for row, column, yes, no in block.votes.tolist()
            if yes or no
        }


def counted(table):
    """What `tallies` should be, if each row counts once."""
    totals = table.groupby(["entity", "attribute"]).vote.agg(["sum", "size"])
    return {pair: (yes, votes - yes) for pair, (yes, votes) in zip(totals.index, totals.to_numpy(), strict=True)}


@functools.cache
def _shared():
    crowd, folder = simulate(700, 12, voted=0.6, signal=3.5, bias=-0.5), tempfile.TemporaryDirectory()
    crowd.yes[:COLD] = crowd.no[:COLD] = 0
    fit_to(crowd, folder.name)
    return crowd, folder


@pytest.fixture
def crowd():
    return _shared()[0]


@pytest.fixture
def fitted(tmp_path):
    """A folder with votes.kb, votes.csv, entities.csv and gold.csv."""
    return shutil.copytree(_shared()[1].name, tmp_path / "fitted")


@pytest.fixture
def kb_path(fitted):
    return fitted / "votes.kb"


@pytest.fixture
def kb(kb_path):
    with YesRateKB(kb_path) as opened:
        yield opened


@pytest.fixture
def empty(tmp_path):
    with YesRateKB(tmp_path / "new.kb", create=True) as opened:
        yield opened
