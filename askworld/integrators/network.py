"""One network for all predicates, which reads whatever evidence there is so far, with trees where they help."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from askworld.core.arrays import Bools, Floats, Ints, State, highest, logit, relu, sigmoid
from askworld.core.episode import Episode
from askworld.core.policy import MOST_CANDIDATES, Candidates
from askworld.core.question import NO_VALUE, YES
from askworld.integrators.encoding import Encoding
from askworld.integrators.forests import Forest, blended, sided
from askworld.integrators.proposals import CandidateTable, ProposalLayout

NO_AND_YES = np.array([0, 1], dtype=np.float32)


class Evidence(NamedTuple):
    """The network's inputs: a row for each query, and then one for each further value proposed."""

    inputs: Floats
    readings: Floats  # [readings, rows]: what the inputs' ramps were read from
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
            readings = encoding.readings(predicate, scores)
            return cls(encoding.inputs(predicate, answered, readings), readings, predicate, None)
        query, scores, categories, table = layout(predicate, scores, values)
        readings = encoding.readings(predicate := predicate[query], scores)
        return cls(encoding.inputs(predicate, answered[query], readings, categories[query]), readings, predicate, table)

    def flags(self, encoding: Encoding) -> Floats:
        """[flags, rows]: the inputs that follow the ramps."""
        return self.inputs.T[len(encoding.reading) :]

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
    flags = weights["crowding"].shape[-2]
    # Resources that repeat each other should be averaged, not added, so each response dilutes the rest.
    dilution = 1 / (inputs[:, -flags:] @ weights["crowding"] + weights["room"])
    first = inputs @ weights["input"] * dilution
    hidden = relu(first[..., 1:] + weights["predicate"][..., predicate, :])
    hidden = hidden + relu(hidden @ weights["hidden"] + weights["hidden_bias"])
    # The first unit skips the hidden layers, so that a logistic regression, or a weighted vote, is always within reach.
    direct = first[..., 0] + weights["prior"][..., predicate]
    return direct + (hidden * (weights["output"] + weights["predicate_output"][..., predicate, :])).sum(-1)


def logits(weights: Mapping[str, Any], evidence: Evidence, odds: Any, array: Callable[[Any], Any] = np.asarray) -> Any:
    """[queries, places], whose softmax is the belief, from each row's `odds`. `array` converts to the weights' type.

    A choice has a further term, linear in the query's inputs: some are common, and some are mistaken for others.
    """
    if (table := evidence.table) is None:
        return odds[..., None] * array(NO_AND_YES)
    joined = odds[..., table.row] * array(table.scored) + array(table.offset)
    if "choice" not in weights:
        return joined
    inputs = array(evidence.inputs[: len(table.row)])
    return joined + (inputs @ weights["choice"] + weights["choice_bias"]) * array(table.is_choice)


@dataclass(frozen=True, eq=False)
class NetworkIntegrator:
    """Trained by `network_training` and `boosting`; served in NumPy."""

    encoding: Encoding
    weights: dict[str, Floats]
    layout: ProposalLayout | None = None
    forests: Mapping[int, Forest] = field(default_factory=dict)  # by predicate

    def evidence(self, episode: Episode) -> Evidence:
        seen = episode.predicate, episode.answered, episode.scores, episode.values
        return Evidence.of(self.encoding, self.layout, *seen)

    def odds(self, evidence: Evidence) -> Floats:
        """The log-odds of each row."""
        odds: Floats = log_odds(self.weights, evidence.inputs, evidence.predicate)
        if not self.forests:
            return odds
        return blended(self.forests, odds, evidence.predicate, sided(evidence.readings, evidence.flags(self.encoding)))

    def judge(self, evidence: Evidence) -> Judgement:
        odds = self.odds(evidence)
        if (table := evidence.table) is None:  # the softmax of two logits, more quickly
            return Judgement(sigmoid(odds.astype(float)), odds, evidence.inputs, None)
        joined = logits(self.weights, evidence, odds)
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
        forests = {str(predicate): asdict(forest) for predicate, forest in self.forests.items()}
        parts = {"weights": self.weights, "layout": self.layout and self.layout.state(), "forests": forests}
        return {"kind": "network", "encoding": asdict(self.encoding), **parts}

    @classmethod
    def load(cls, state: State) -> Self:
        layout = ProposalLayout(**state["layout"]) if state.get("layout") else None
        forests = {int(predicate): Forest(**each) for predicate, each in (state.get("forests") or {}).items()}
        return cls(Encoding(**state["encoding"]), state["weights"], layout, forests)
