import random

import numpy as np
import pytest

from askworld.jobs.record.concurrency import AdaptiveConcurrency


def widths(capacity, spread, seed):
    """The width of each of 2,000 calls to a simulated server, whose latency grows once it is over capacity."""
    rng, width, seen = random.Random(seed), AdaptiveConcurrency(16), []
    for _ in range(2000):
        seen.append(width.calls)
        width.observe(0.1 * rng.lognormvariate(0, spread) * max(1, width.calls / capacity), width.calls)
    return np.array(seen)


@pytest.mark.parametrize("spread", [0, 0.3, 1])
def test_a_roomy_server_gets_the_full_width_however_long_its_tail(spread):
    assert np.mean([np.mean(1 / widths(100, spread, seed)) for seed in range(20)]) < 1.5 / 16


@pytest.mark.parametrize("capacity", [1, 4])
def test_most_calls_to_a_small_server_do_not_queue(capacity):
    assert np.mean([np.mean(widths(capacity, 0.1, seed) <= 1.5 * capacity) for seed in range(20)]) > 0.85
