"""What every network shares: its input, its loss, and training in folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from scipy.sparse import csr_array
from torch import Tensor

from askworld.progress import progress


@dataclass(frozen=True)
class EntityBatch:
    """Some entities. `yes`, `no` and `fold` have a row for each and a column per attribute."""

    ids: Tensor
    text: csr_array
    yes: Tensor
    no: Tensor
    fold: Tensor

    @property
    def voted(self) -> Tensor:
        return self.yes + self.no > 0

    def without(self, hidden: Tensor) -> "EntityBatch":
        """The batch as if the hidden pairs had never been voted on."""
        return replace(self, yes=self.yes * ~hidden, no=self.no * ~hidden)


# Maps a batch to some numbers for each pair: entities by attributes by outputs.
Network = Callable[[EntityBatch], Tensor]


class CrossFitted:
    """One member for each fold of the pairs, trained and run without that fold's votes.

    A voted pair is scored by the one member that never saw it, so its votes are not counted twice
    in its posterior, and every vote is a fair test of its prior. Other pairs get the mean.
    """

    def __init__(self, train: Callable[[EntityBatch], Network], sample: EntityBatch, folds: int) -> None:
        self._members: Sequence[Network] = [
            train(sample.without(sample.fold % folds == fold))
            for fold in progress(range(folds), "Training", unit="fold")
        ]

    @torch.no_grad()
    def __call__(self, batch: EntityBatch) -> Tensor:
        count = len(self._members)
        voted, fold_of = batch.voted, batch.fold % count
        total = torch.zeros((), device=voted.device)
        for fold, member in enumerate(self._members):
            hidden = fold_of == fold
            share = torch.where(voted, hidden.float(), 1 / count)
            total = total + share[..., None] * member(batch.without(hidden))
        return total


def log_evidence(output: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """The beta-binomial log evidence of the votes, less the constant binomial coefficient.

    That is log B(α + yes, β + no) - log B(α, β), with α = μτ and β = (1 - μ)τ.
    The last axis of `output` holds logit μ and log τ.
    """
    logit_mu, log_tau = output.double().clamp(-15, 15).unbind(-1)
    tau = log_tau.exp()
    alpha, beta = tau * logit_mu.sigmoid(), tau * (-logit_mu).sigmoid()
    return _log_beta(alpha + yes, beta + no) - _log_beta(alpha, beta)


def sparse_product(rows: csr_array, dense: Tensor) -> Tensor:
    """`rows @ dense`, on the device of `dense` and differentiable in it."""
    return torch.nn.functional.embedding_bag(
        torch.as_tensor(rows.indices, device=dense.device),
        dense.contiguous(),
        torch.as_tensor(rows.indptr, device=dense.device),
        mode="sum",
        per_sample_weights=torch.as_tensor(rows.data, device=dense.device),
        include_last_offset=True,
    )


def base_rates(yes: Tensor, total: Tensor) -> Tensor:
    """Each attribute's yes rate, smoothed towards the overall one: (yes + 2 · overall) / (votes + 2)."""
    overall = (yes.sum() + 1) / (total.sum() + 2)
    return ((yes.sum(0) + 2 * overall) / (total.sum(0) + 2)).clamp(1e-5, 1 - 1e-5)


def _log_beta(alpha: Tensor, beta: Tensor) -> Tensor:
    return alpha.lgamma() + beta.lgamma() - (alpha + beta).lgamma()
