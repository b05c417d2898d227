"""What the networks' trainers share of torch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.optim.adamw import adamw


@contextmanager
def single_threaded() -> Iterator[None]:
    """Matrices this small gain nothing from threads, and one thread gives the same model on any machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def parameter(rng: np.random.Generator, scale: float, *shape: int) -> torch.Tensor:
    return torch.tensor(rng.normal(0, scale, shape), dtype=torch.float32, requires_grad=True)


class AdamW:
    """Torch's own step, without `torch.optim.AdamW`, whose first use spends seconds on importing a compiler."""

    def __init__(self, weights: Iterable[torch.Tensor], decay: float) -> None:
        self._weights, self._decay = list(weights), decay
        self._means, self._squares = ([torch.zeros_like(each) for each in self._weights] for _ in range(2))
        self._steps = [torch.zeros(()) for _ in self._weights]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Follow the gradients, and clear them."""
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self._weights]
        adamw(
            *(self._weights, gradients, self._means, self._squares, [], self._steps),
            lr=learning_rate,
            weight_decay=self._decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for each in self._weights:
            each.grad = None
