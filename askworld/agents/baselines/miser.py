"""Greedy Miser (Xu, Weinberger and Chapelle, 2012): boosted trees that pay for each poll the first time they use it."""

from dataclasses import dataclass, replace

import numpy as np

from askworld.agents.base import BuiltinAgent
from askworld.agents.ordered import END, OrderedPolicy
from askworld.core.arrays import Bools, Floats, Ints
from askworld.core.metrics import macro_f1
from askworld.core.policy import Policy
from askworld.core.query import Limits
from askworld.core.recording import Recording
from askworld.core.replay import replay
from askworld.integrators.trees import TreeIntegrator

CUTS = 8  # candidate thresholds of a feature, for each class
MIN_LEAF = 4
TRADE_OFFS = (0.02, 0.005, 0.001, 0.0002)
TUNING_TREES = 50


@dataclass(frozen=True)
class GreedyMiser(BuiltinAgent):
    """Polls in the order in which the trees first need them. Apart from `trade_off`, the settings are the paper's.

    Args:
        trade_off: λ, the fall in mean squared error that a poll of average cost must bring. By default it is tuned.
        trees: The number of trees of depth two, for each predicate.
        learning_rate: The share of the remaining error that each tree corrects.
    """

    name = "greedy-miser"
    cross_fit = True
    policy_class = OrderedPolicy

    trade_off: float | None = None
    trees: int = 300
    learning_rate: float = 0.1

    def fit(self, recording: Recording, seed: int) -> Policy:
        return self._fit(recording, self._tuned(recording, seed) if self.trade_off is None else self.trade_off)

    def _tuned(self, recording: Recording, seed: int) -> float:
        """The λ whose shorter run has the best held-out F1, averaged over tight and loose budgets."""
        aside = recording.folds(3, seed) == 0
        learned, held_out = recording.subset(~aside), recording.subset(aside)
        caps = recording.costs.price.sum() / 2.0 ** np.arange(5)

        def quality(trade_off: float) -> float:
            policy, labels = replace(self, trees=TUNING_TREES)._fit(learned, trade_off), held_out.labels
            runs = [replay(policy, held_out, Limits(deadline=1e9, max_spend=cap)) for cap in caps]
            return sum(macro_f1(labels.predicate, labels.truth, run.says_yes) for run in runs)

        return max(TRADE_OFFS, key=quality)

    def _fit(self, recording: Recording, trade_off: float) -> Policy:
        costs, count = recording.costs, len(recording.catalog.predicates)
        cost = costs.price if costs.price.any() else costs.seconds
        penalty = trade_off * cost / max(cost.mean(), 1e-12)
        shape = count, 3, self.trees
        trees = TreeIntegrator(
            np.full(count, 0.5), np.zeros(shape, np.intp), np.zeros(shape), np.zeros((count, 3, 2, self.trees))
        )
        orders = np.full((count, len(cost)), END)
        for predicate in range(count):
            own = recording.subset(recording.labels.predicate == predicate)
            bought = self._boost(own, penalty, trees, predicate) if len(own) else []
            # Trees that use no poll still make one: without a response there is no verdict.
            orders[predicate, : max(len(bought), 1)] = bought or cost.argmin()
        return OrderedPolicy(trees, np.stack([orders, orders]))

    def _boost(self, recording: Recording, penalty: Floats, trees: TreeIntegrator, predicate: int) -> list[int]:
        """Fill in one predicate's trees, and return the polls that they bought, in order."""
        splitter, truth = _Splitter(recording, penalty * len(recording)), recording.labels.truth
        trees.base[predicate] = truth.mean()
        residual = (truth - truth.mean()).astype(np.float32)
        for tree in range(self.trees if len(splitter.feature) else 0):
            nodes, moves = [np.ones(len(truth), dtype=bool)], np.zeros_like(residual)
            for split in range(3):
                cut, sides = splitter.best(nodes[split], residual)
                nodes += sides
                # A branch adds only what its root has not already explained.
                change = [
                    self.learning_rate * residual[side].mean() - moves[side][0] if side.any() else 0 for side in sides
                ]
                moves += change[0] * sides[0] + change[1] * sides[1]
                trees.feature[predicate, split, tree] = splitter.feature[cut]
                trees.threshold[predicate, split, tree] = splitter.threshold[cut]
                trees.change[predicate, split, :, tree] = change
            if not moves.any():
                break
            residual -= moves
        return splitter.bought


class _Splitter:
    """The candidate splits of one predicate's labels, and what each still costs."""

    def __init__(self, recording: Recording, penalty: Floats) -> None:
        poll, truth = recording.catalog.feature_poll, recording.labels.truth
        heard = recording.answered()[:, poll]
        scores = np.where(heard, recording.scores[recording.labels.instance], np.nan)
        cuts = [_thresholds(column, truth) for column in scores.T]
        self.feature: Ints = np.repeat(np.arange(len(cuts)), [len(each) for each in cuts])
        self.threshold: Floats = np.concatenate([np.zeros(0), *cuts])
        self.bought: list[int] = []
        self._above = np.ascontiguousarray(scores.T[self.feature] > self.threshold[:, None], dtype=np.float32)
        self._heard, self._poll = heard, poll[self.feature]
        self._penalty = penalty[self._poll]

    def best(self, node: Bools, residual: Floats) -> tuple[int, list[Bools]]:
        """The cut that gains most after its penalty, and the rows below and above it: none, if no cut gains."""
        inside = node.astype(np.float32)
        count, total = inside.sum(), residual @ inside
        above, above_total = self._above @ inside, self._above @ (residual * inside)
        below = count - above
        # The fall in squared error: n_above · n_below / n · (mean_above − mean_below)²
        gain = (above_total * count - total * above) ** 2 / np.maximum(above * below * count, 1)
        gain = np.where(np.minimum(above, below) >= MIN_LEAF, gain, -np.inf)
        cut = int((gain - self._penalty).argmax())
        if gain[cut] <= self._penalty[cut]:
            return cut, [np.zeros_like(node)] * 2
        if (poll := int(self._poll[cut])) not in self.bought:
            self.bought.append(poll)
            self._penalty[self._poll == poll] = 0
        high = self._above[cut] > 0
        return cut, [node & ~high & self._heard[:, self.feature[cut]], node & high]


def _thresholds(scores: Floats, truth: Bools) -> Floats:
    """Quantiles within each class, so that a rare class gets cuts too, and the cut that tells an opinion from none."""
    given = ~np.isnan(scores)
    parts = [np.sort(scores[given & (truth == side)]) for side in (False, True)]
    cuts = [part[np.arange(CUTS) * len(part) // CUTS] for part in parts if len(part)]
    return np.unique(np.concatenate([[-np.inf] * int(0 < given.sum() < len(given)), *cuts]))
