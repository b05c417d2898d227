"""From a crowd to every pair's prior: train on a sample of the entities, then score them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from askworld.progress import progress

from ..beliefs import UNIFORM, Values, pack
from ..crowd import CrowdData
from ..settings import BLOCK_PAIRS, FitSettings
from .batch import CrossFitted, EntityBatch, Network
from .coverage import VoteCoverage
from .lowrank import LowRankNetwork
from .paper import PaperNetwork
from .text import Vocabulary

# The weights that all entities share are learned from this many of them; each entity's own text
# and votes are used whether or not it is among them.
TRAINING_PAIRS = 2_000_000
TRAINING_ENTITIES = (5_000, 60_000)
MAX_TOKENS = 30_000
MAX_TOKEN_WEIGHTS = 4_000_000
BLOCK_ENTITIES = 4_000
# Below this many pairs a fit is quick enough for ten folds, and more threads only slow it down.
SMALL_FIT_PAIRS = 1_000_000


class PriorModel:
    """A trained network, and the means to score any of the crowd's entities with it."""

    def __init__(self, crowd: CrowdData, settings: FitSettings) -> None:
        self._crowd = crowd
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        entities, attributes = crowd.yes.shape
        self._small = entities * attributes < SMALL_FIT_PAIRS
        random = np.random.default_rng(settings.seed)
        # Folds are diagonal stripes, so each takes an even share of every row and column.
        self._stripes = random.permutation(entities), random.permutation(attributes)
        self._coverage = VoteCoverage(crowd.voted)
        ids = _training_entities(crowd, random)
        tokens = min(MAX_TOKENS, MAX_TOKEN_WEIGHTS // attributes)
        self._vocabulary = Vocabulary([crowd.texts[i] for i in ids], tokens)
        with self._threads(), torch.random.fork_rng():
            torch.manual_seed(settings.seed)
            self._network = self._train(self._batch(ids), settings)

    def blocks(self) -> Iterator[tuple[Values, Values]]:
        """The ids of consecutive entities and their packed priors, until all are scored."""
        entities, attributes = self._crowd.yes.shape
        size = min(BLOCK_ENTITIES, BLOCK_PAIRS // attributes)
        for start in progress(range(0, entities, size), "Scoring", unit="block"):
            ids = np.arange(start, min(start + size, entities))
            batch = self._batch(ids)
            with self._threads():
                output = self._network(batch).cpu().numpy()
            yes, no = batch.yes.cpu().numpy(), batch.no.cpu().numpy()
            usable = self._coverage.covers(yes + no > 0) & np.isfinite(output).all(2)
            yield ids, np.where(usable, pack(output[..., 0], output[..., 1], yes, no), UNIFORM)

    def _train(self, sample: EntityBatch, settings: FitSettings) -> Network:
        if settings.network == "lowrank":
            return LowRankNetwork(sample, self._crowd.attributes, folds=10 if self._small else 5)
        return CrossFitted(partial(PaperNetwork, settings=settings), sample, folds=5)

    def _batch(self, ids: Values) -> EntityBatch:
        tensor = partial(torch.as_tensor, device=self.device)
        return EntityBatch(
            ids=tensor(ids),
            text=self._vocabulary.encode([self._crowd.texts[i] for i in ids]),
            yes=tensor(self._crowd.yes[ids].toarray()),
            no=tensor(self._crowd.no[ids].toarray()),
            fold=tensor(self._stripes[0][ids, None] + self._stripes[1]),
        )

    @contextmanager
    def _threads(self) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self._small else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def _training_entities(crowd: CrowdData, random: np.random.Generator) -> Values:
    """A sorted sample of the entities with votes, which favours those with rarely voted attributes."""
    voted = crowd.voted
    size = np.clip(TRAINING_PAIRS // voted.shape[1], *TRAINING_ENTITIES)
    weight = voted @ (1 / np.maximum(1, voted.sum(axis=0)))
    ids = np.flatnonzero(weight)
    return np.sort(ids[np.argsort(random.exponential(size=len(ids)) / weight[ids])[:size]])
