"""One network for all predicates, which reads whatever evidence there is so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from askworld.core.arrays import Floats, Ints, State, sigmoid
from askworld.core.episode import Episode
from askworld.integrators.encoding import Encoding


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
    # The first unit skips the hidden layers, so that a logistic regression is always within reach.
    direct = first[..., 0] + weights["prior"][..., predicate]
    return direct + (hidden * (weights["output"] + weights["predicate_output"][..., predicate, :])).sum(-1)


@dataclass(frozen=True, eq=False)
class NetworkIntegrator:
    """Trained by `network_training`; served in NumPy."""

    encoding: Encoding
    weights: dict[str, Floats]

    def log_odds(self, inputs: Floats, predicate: Ints) -> Floats:
        odds: Floats = log_odds(self.weights, inputs, predicate)
        return odds

    def belief(self, episode: Episode) -> Floats:
        inputs = self.encoding(episode.predicate, episode.answered, episode.scores)
        return sigmoid(self.log_odds(inputs, episode.predicate).astype(float))

    def state(self) -> State:
        return {"kind": "network", "encoding": vars(self.encoding), "weights": self.weights}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(Encoding(**state["encoding"]), state["weights"])
