"""The three networks of Kobren et al., trained by Adagrad on the beta-binomial evidence.

`ml` shares one embedding of the text among the attributes. `av` joins the entity's votes on other
attributes, its alien votes, to that embedding. `iav` is a separate network for each attribute,
with the alien votes joined to its input.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from askworld.core.errors import ModelError

from ..settings import FitSettings
from .batch import EntityBatch, base_rates, log_evidence, sparse_product

BATCH_PAIRS = 256
MAX_ROUNDS = 40
MAX_STEPS_A_ROUND = 2_000
PATIENCE = 3
MAX_WEIGHTS = 120_000_000


@dataclass(frozen=True)
class Preset:
    embedding: int
    layers: tuple[int, ...]
    learning_rate: float
    accumulator: float  # Where Adagrad's sum of squares starts; a deep network dies if it starts near zero.


PRESETS = {"small": Preset(32, (64,), 0.04, 1e-6), "paper": Preset(285, (500,) * 5, 0.1, 1e-2)}

ENCODERS: dict[str, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "raw": lambda yes, no: [yes, no],
    "maj": lambda yes, no: [(yes > no).float(), (no > yes).float()],
    "prob": lambda yes, no: [(yes + 1) / (yes + no + 2), (no + 1) / (yes + no + 2)],
}


class PriorMLP(nn.Module):
    """Text and encoded votes in; logit μ and log τ out, for the attributes whose rates are `base`."""

    def __init__(self, settings: FitSettings, tokens: int, attributes: int, base: Tensor) -> None:
        super().__init__()
        sizes, self.network = PRESETS[settings.preset], settings.network
        self.embeddings = nn.Parameter(0.01 * torch.randn(tokens, sizes.embedding))
        widths = [sizes.embedding + 2 * attributes * (self.network == "iav"), *sizes.layers]
        self.layers = nn.Sequential(*(_dense(*pair) for pair in pairwise(widths)))
        self.alien = _dense(2 * attributes, widths[-1]) if self.network == "av" else None
        self.weights = nn.Parameter(0.01 * torch.randn(len(base), 2, widths[-1] * (1 if self.alien is None else 2)))
        self.biases = nn.Parameter(torch.stack([base.logit(), torch.full_like(base, 2.0)], 1))

    def forward(self, text: csr_array, votes: Tensor, heads: Tensor | None = None) -> Tensor:
        """Every head's output for each row or, given `heads`, one head's."""
        summed = sparse_product(text, self.embeddings)
        # The paper's square root, made to take a sign and to have a finite slope at zero.
        hidden = summed / (summed.abs() + 0.1).sqrt()
        hidden = self.layers(torch.cat([hidden, votes], 1) if self.network == "iav" else hidden)
        if self.alien is not None:
            hidden = torch.cat([hidden, self.alien(votes)], 1)
        if heads is None:
            output = torch.einsum("rh,aoh->rao", hidden, self.weights) + self.biases
        else:
            output = (hidden[:, None] * self.weights.index_select(0, heads)).sum(2) + self.biases[heads]
        logit_mu, raw_tau = output.unbind(-1)
        return torch.stack([logit_mu, (nn.functional.softplus(raw_tau) + 0.01).log()], -1)


class PaperNetwork:
    """One of the paper's networks, trained until a tenth of its pairs, held back, stop gaining."""

    def __init__(self, sample: EntityBatch, settings: FitSettings) -> None:
        self._settings = settings
        self._independent = settings.network == "iav"
        self._mlps = self._build(sample).to(sample.yes.device)
        pairs = sample.voted.nonzero()
        pairs = pairs[torch.randperm(len(pairs))]
        self._train(sample, pairs[len(pairs) // 10 :], pairs[: len(pairs) // 10])

    def __call__(self, batch: EntityBatch) -> Tensor:
        """Every pair's output. It is a prior only for the pairs that have no votes in `batch`."""
        votes = self._encode(batch.yes, batch.no) * (not self._settings.zero_alien_votes)
        return torch.cat([mlp(batch.text, votes) for mlp in self._mlps], 1)

    def for_pairs(self, batch: EntityBatch, rows: Tensor, attributes: Tensor) -> Tensor:
        """The prior of some pairs, each from its alien votes. For `iav` they share an attribute."""
        alien = attributes[:, None] != torch.arange(batch.yes.shape[1], device=rows.device)
        votes = self._encode(batch.yes[rows] * alien, batch.no[rows] * alien)
        mlp = self._mlps[self._mlp_index(attributes)]
        output: Tensor = mlp(batch.text[rows.cpu().numpy()], votes, attributes * (not self._independent))
        return output

    def _mlp_index(self, attributes: Tensor) -> int:
        return int(attributes[0]) if self._independent else 0

    def _encode(self, yes: Tensor, no: Tensor) -> Tensor:
        return torch.cat(ENCODERS[self._settings.encoding](yes, no), 1)

    def _build(self, sample: EntityBatch) -> nn.ModuleList:
        base = base_rates(sample.yes, sample.yes + sample.no).cpu()
        parts = torch.split(base, 1) if self._independent else (base,)
        mlps = (PriorMLP(self._settings, sample.text.shape[1], len(base), part) for part in parts)
        first = next(mlps)
        if (weights := len(parts) * sum(map(torch.numel, first.parameters()))) > MAX_WEIGHTS:
            raise ModelError(
                f"this {self._settings.network} network would have {weights:,} weights, over the "
                f"limit of {MAX_WEIGHTS:,}; use another network or the small preset"
            )
        return nn.ModuleList([first, *mlps])

    def _train(self, sample: EntityBatch, training: Tensor, validation: Tensor) -> None:
        preset = PRESETS[self._settings.preset]
        optimizers = [
            torch.optim.Adagrad(mlp.parameters(), preset.learning_rate, initial_accumulator_value=preset.accumulator)
            for mlp in self._mlps
        ]
        best_loss, best_round, best = torch.inf, 0, self._mlps.state_dict()
        for number in range(MAX_ROUNDS):
            for chunk in self._chunks(training)[:MAX_STEPS_A_ROUND]:
                optimizer = optimizers[self._mlp_index(chunk[:, 1])]
                torch.autograd.backward(self._loss(sample, chunk) / BATCH_PAIRS)
                optimizer.step()
                optimizer.zero_grad()
            with torch.no_grad():
                loss = float(sum(self._loss(sample, chunk) for chunk in self._chunks(validation)))
            if loss < best_loss:
                best_loss, best_round, best = loss, number, copy.deepcopy(self._mlps.state_dict())
            elif number - best_round >= PATIENCE:
                break
        self._mlps.load_state_dict(best)

    def _chunks(self, pairs: Tensor) -> list[Tensor]:
        """The pairs in shuffled mini-batches, each for one MLP."""
        pairs = pairs[torch.randperm(len(pairs))]
        groups = [pairs[pairs[:, 1] == each] for each in torch.unique(pairs[:, 1])] if self._independent else [pairs]
        chunks = [chunk for group in groups for chunk in torch.split(group, BATCH_PAIRS) if len(chunk)]
        return [chunks[index] for index in torch.randperm(len(chunks))]

    def _loss(self, sample: EntityBatch, pairs: Tensor) -> Tensor:
        rows, attributes = pairs.T
        output = self.for_pairs(sample, rows, attributes)
        return -log_evidence(output, sample.yes[rows, attributes], sample.no[rows, attributes]).sum()


def _dense(inputs: int, outputs: int) -> nn.Module:
    linear = nn.Linear(inputs, outputs)
    if inputs == outputs:  # Torch's default start would let the signal fade through the paper's deep stack.
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
    return nn.Sequential(linear, nn.ReLU())
