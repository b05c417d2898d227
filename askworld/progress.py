"""Progress bars, shown only on a terminal and only for work that lasts."""

from collections.abc import Iterable
from typing import Any


def progress(items: Iterable[Any] | None, description: str, *, total: int | None = None, unit: str = "it") -> Any:
    """A tqdm bar over `items`; with None, one to `update` by hand."""
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, unit=unit, disable=None, delay=0.5, leave=False)
