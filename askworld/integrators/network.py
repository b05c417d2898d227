"""One network for all predicates, which reads whatever evidence there is so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, highest, logit, sigmoid
from askworld.core.episode import Episode
from askworld.core.policy import MOST_CANDIDATES, Candidates
from askworld.core.question import NO_VALUE, YES
from askworld.integrators.encoding import Encoding
from askworld.integrators.proposals import CandidateTable, ProposalLayout

NO_AND_YES = np.array([0, 1], dtype=np.float32)


class Evidence(NamedTuple):
    """The network's inputs: a row for each query, and then one for each further value proposed."""

    inputs: Floats
    predicate: Ints  # [rows]
    table: CandidateTable | None  # None where no source gives values

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        layout: ProposalLayout | None,
        predicate: Ints,
        answered: Bools,
        scores: Floats,
        values: Ints,
    ) -> Self:
        """The last four arguments are as in an `Episode`."""
        if layout is None:
            return cls(encoding(predicate, answered, scores), predicate, None)
        query, scores, categories, table = layout(predicate, scores, values)
        return cls(encoding(predicate[query], answered[query], scores, categories[query]), predicate[query], table)

    def places(self, code: Ints) -> Ints:
        """Where these answers are among each query's `logits`."""
        if self.table is None:
            return np.asarray(code == YES, dtype=np.intp)
        return np.asarray((self.table.code == code[:, None]).argmax(axis=1))


class Judgement(NamedTuple):
    """What the network makes of each query."""

    belief: Floats  # P(yes), or the probability of the leading candidate
    odds: Floats  # the same, as log-odds
    inputs: Floats  # the leading candidate's row
    candidates: Candidates | None

    def take(self, rows: Ints) -> "Judgement":
        return Judgement(
            self.belief[rows], self.odds[rows], self.inputs[rows], self.candidates and self.candidates.take(rows)
        )


def log_odds(weights: Mapping[str, Any], inputs: Any, predicate: Any) -> Any:
    """The network, written once: on NumPy arrays to serve, and on stacked torch tensors to train.

    z = inputs · W_input / (answered · crowding + room)
    h = relu(z[1:] + embedding[predicate]), then h += relu(h · W_hidden + b)
    log-odds = z[0] + prior[predicate] + h · (w_output + w_output[predicate])
    """
    polls = weights["crowding"].shape[-2]
    # Resources that repeat each other should be averaged, not added, so each response dilutes the rest.
    dilution = 1 / (inputs[:, -polls:] @ weights["crowding"] + weights["room"])
    first = inputs @ weights["input"] * dilution
    hidden = (first[..., 1:] + weights["predicate"][..., predicate, :]).clip(0)
    hidden = hidden + (hidden @ weights["hidden"] + weights["hidden_bias"]).clip(0)
    # The first unit skips the hidden layers, so that a logistic regression, or a weighted vote, is always within reach.
    direct = first[..., 0] + weights["prior"][..., predicate]
    return direct + (hidden * (weights["output"] + weights["predicate_output"][..., predicate, :])).sum(-1)


def logits(weights: Mapping[str, Any], evidence: Evidence, array: Callable[[Any], Any] = np.asarray) -> Any:
    """[queries, places], whose softmax is the belief. `array` turns NumPy's arrays into those of the weights.

    A choice has a further term, linear in the query's inputs: some are common, and some are mistaken for others.
    """
    inputs, table = array(evidence.inputs), evidence.table
    odds = log_odds(weights, inputs, evidence.predicate)
    if table is None:
        return odds[..., None] * array(NO_AND_YES)
    joined = odds[..., table.row] * array(table.scored) + array(table.offset)
    if "choice" not in weights:
        return joined
    return joined + (inputs[: len(table.row)] @ weights["choice"] + weights["choice_bias"]) * array(table.is_choice)


@dataclass(frozen=True, eq=False)
class NetworkIntegrator:
    """Trained by `network_training`; served in NumPy."""

    encoding: Encoding
    weights: dict[str, Floats]
    layout: ProposalLayout | None = None

    def evidence(self, episode: Episode) -> Evidence:
        seen = episode.predicate, episode.answered, episode.scores, episode.values
        return Evidence.of(self.encoding, self.layout, *seen)

    def judge(self, evidence: Evidence) -> Judgement:
        if (table := evidence.table) is None:  # the softmax of two logits, more quickly
            odds = log_odds(self.weights, evidence.inputs, evidence.predicate)
            return Judgement(sigmoid(odds.astype(float)), odds, evidence.inputs, None)
        joined = logits(self.weights, evidence)
        chance = np.exp(joined - joined.max(axis=1, keepdims=True))
        chance /= chance.sum(axis=1, keepdims=True)
        chance[:, 0] = 0  # what is left over is no candidate
        queries, best = np.arange(len(chance))[:, None], highest(chance, MOST_CANDIDATES)
        probability = chance[queries, best].astype(float)
        candidates = Candidates(np.where(probability > 0, table.code[queries, best], NO_VALUE), probability)
        belief, leaders = probability[:, 0], table.row[queries[:, 0], best[:, 0]]
        return Judgement(belief, logit(belief).astype(np.float32), evidence.inputs[leaders], candidates)

    def belief(self, episode: Episode) -> Floats:
        return self.judge(self.evidence(episode)).belief

    def candidates(self, episode: Episode) -> Candidates | None:
        return self.judge(self.evidence(episode)).candidates

    def state(self) -> State:
        layout = self.layout and self.layout.state()
        return {"kind": "network", "encoding": vars(self.encoding), "weights": self.weights, "layout": layout}

    @classmethod
    def load(cls, state: State) -> Self:
        layout = ProposalLayout(**state["layout"]) if state.get("layout") else None
        return cls(Encoding(**state["encoding"]), state["weights"], layout)
