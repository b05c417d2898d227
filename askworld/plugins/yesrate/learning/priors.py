"""From a crowd to every pair's prior: train on a sample of the entities, then score them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from askworld.core.errors import DataError
from askworld.progress import progress

from ..beliefs import UNIFORM, Values, pack
from ..crowd import CrowdData
from ..settings import BLOCK_PAIRS, MIN_VOTED_PAIRS, FitSettings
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
        if crowd.voted.nnz < MIN_VOTED_PAIRS:
            raise DataError(f"without its spammers, the crowd has votes on fewer than {MIN_VOTED_PAIRS} pairs")
        self.crowd = crowd
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        entities, attributes = crowd.yes.shape
        self._small = entities * attributes < SMALL_FIT_PAIRS
        random = np.random.default_rng(settings.seed)
        # The network sees entities and attributes in the order of their names, so that of imports changes nothing.
        self._columns = np.argsort(np.array(crowd.attributes, object))
        # Folds are diagonal stripes, so each takes an even share of every row and column.
        self._stripes = random.permutation(entities), random.permutation(attributes)
        self._coverage = VoteCoverage(crowd.voted)
        ids = _training_entities(crowd, random)
        tokens = min(MAX_TOKENS, MAX_TOKEN_WEIGHTS // attributes)
        self._vocabulary = Vocabulary([crowd.texts[i] for i in ids], tokens)
        with self._threads(), torch.random.fork_rng():
            torch.manual_seed(settings.seed)
            self._network = self._train(self._batch(ids), settings)

    def blocks(self, entities: Values | None = None) -> Iterator[tuple[Values, Values]]:
        """The ids of some entities and their packed priors, until the given ones, or all, are scored."""
        entities = np.arange(len(self.crowd.texts)) if entities is None else entities
        size = min(BLOCK_ENTITIES, BLOCK_PAIRS // len(self._columns))
        for start in progress(range(0, len(entities), size), "Scoring", unit="block"):
            ids = entities[start : start + size]
            with self._threads():
                output = self._network(self._batch(ids)).cpu().numpy()[:, np.argsort(self._columns)]
            yes, no = self.crowd.yes[ids].toarray(), self.crowd.no[ids].toarray()
            usable = self._coverage.covers(yes + no > 0) & np.isfinite(output).all(2)
            yield ids, np.where(usable, pack(output[..., 0], output[..., 1], yes, no), UNIFORM)

    def _train(self, sample: EntityBatch, settings: FitSettings) -> Network:
        if settings.network == "lowrank":
            return LowRankNetwork(sample, sorted(self.crowd.attributes), folds=10 if self._small else 5)
        return CrossFitted(partial(PaperNetwork, settings=settings), sample, folds=5)

    def _batch(self, ids: Values) -> EntityBatch:
        tensor = partial(torch.as_tensor, device=self.device)
        ranks = self.crowd.ranks[ids]
        return EntityBatch(
            ids=tensor(ranks),
            text=self._vocabulary.encode([self.crowd.texts[i] for i in ids]),
            yes=tensor(self.crowd.yes[ids].toarray().take(self._columns, axis=1)),
            no=tensor(self.crowd.no[ids].toarray().take(self._columns, axis=1)),
            fold=tensor(self._stripes[0][ranks, None] + self._stripes[1]),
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
    """A sample of the entities with votes, sorted by name, which favours those with rarely voted attributes."""
    voted = crowd.voted
    size = np.clip(TRAINING_PAIRS // voted.shape[1], *TRAINING_ENTITIES)
    weight = voted @ (1 / np.maximum(1, voted.sum(axis=0)))
    by_name = np.argsort(crowd.ranks)
    ids = by_name[weight[by_name] > 0]
    return ids[np.sort(np.argsort(random.exponential(size=len(ids)) / weight[ids])[:size])]
