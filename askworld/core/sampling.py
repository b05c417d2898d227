"""One random order of instances, the same in every run. Its first few are a fair sample, however a table is sorted."""

from collections.abc import Iterable

import numpy as np

from askworld.core.episode import draws


def first_of(instances: Iterable[str], count: int | None = None) -> list[str]:
    """The first `count` different ones in that order, or all of them."""
    names = sorted(set(instances))  # so that equal draws fall alike in any table
    return [names[place] for place in np.argsort(draws(("", name) for name in names), kind="stable")[:count].tolist()]
