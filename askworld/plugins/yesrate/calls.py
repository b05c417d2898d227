"""Calls on many pairs at once: finding them, saying why there are none, and writing them out."""

import io
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from askworld.data.files import PathLike, replacing
from askworld.data.tables import open_text, write_rows

from .beliefs import Values
from .loading import PairBlock
from .rules import VERDICTS, Rule

# Like the built-in `map`: results come back in order.
OrderedMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
COLUMNS = ("entity", "attribute", "verdict", "yes_rate", "confidence")


class PairCall(NamedTuple):
    """The verdict on one pair. `confidence` is in the likelier side, and `reason` says why a verdict is unknown."""

    entity: str
    attribute: str
    verdict: str
    yes_rate: float
    confidence: float
    reason: str = ""


def find(rule: Rule, blocks: Iterable[PairBlock], verdict: str) -> list[PairCall]:
    """The calls with that verdict, or all of them, surest first."""
    found = []
    for block in blocks:
        belief = block.belief()
        judged = rule.judge(belief)
        wanted = np.nonzero(np.isin(judged.verdict, range(3) if verdict == "all" else VERDICTS.index(verdict)))
        columns = [*wanted, *(part[wanted] for part in (judged.verdict, judged.yes_rate, judged.confidence))]
        rows = zip(*(column.tolist() for column in columns), belief[wanted], strict=True)
        for row, column, code, rate, confidence, one in rows:
            reason = "" if code else rule.why_unknown(one)
            found.append(
                PairCall(block.entities[row], block.attributes[column], VERDICTS[code], rate, confidence, reason)
            )
    return sorted(found, key=lambda call: -call.confidence)


def why_none(rule: Rule, blocks: Iterable[PairBlock], verdict: str) -> str:
    """Why no pair of one attribute has that verdict, or blank if some pair has."""
    totals, voted = np.zeros(len(VERDICTS), int), 0
    nearest, nearest_confidence = "", 0.0
    for block in blocks:
        belief = block.belief()[:, 0]
        judged = rule.judge(belief)
        totals += np.bincount(judged.verdict, minlength=len(VERDICTS))
        voted += int(np.count_nonzero(belief.votes))
        leaning = judged.confidence * (judged.confidence > 0.5) * (judged.leans_yes == (verdict == "yes"))
        if leaning[row := int(leaning.argmax())] > nearest_confidence:
            nearest_confidence = leaning[row]
            nearest = f"the nearest is {block.entities[row]!r}, at {leaning[row]:.3f}: {rule.why_unknown(belief[row])}"
    if totals.sum() if verdict == "all" else totals[VERDICTS.index(verdict)]:
        return ""
    counts = ", ".join(f"{count:,} {name}" for name, count in zip(VERDICTS, totals, strict=True) if count)
    if verdict == "unknown":
        return f"every entity has a call: {counts}"
    cause = nearest or (f"none leans to {verdict!r}" if voted else "the attribute has no votes that count")
    return f"no entity is called {verdict!r} ({counts}; {voted:,} with votes); {cause}"


def export(rule: Rule, blocks: Iterable[PairBlock], path: PathLike, ordered_map: OrderedMap) -> dict[str, int]:
    """Write every pair's call, and count the verdicts."""
    totals = np.zeros(len(VERDICTS), int)
    with replacing(path) as scratch, open_text(scratch, "w") as stream:
        write_rows(stream, [COLUMNS])
        for text, counts in ordered_map(partial(_csv_lines, rule), blocks):
            stream.write(text)
            totals += counts
    return {verdict: int(totals[VERDICTS.index(verdict)]) for verdict in ("yes", "no", "unknown")}


def _csv_lines(rule: Rule, block: PairBlock) -> tuple[str, Values]:
    """A block's lines of CSV and its count of each verdict. Each name is quoted once, however many lines it is on."""
    judged = rule.judge(block.belief())
    cells = np.empty((*block.priors.shape, len(COLUMNS)), object)
    cells[..., 0] = _quoted(block.entities)[:, None]
    cells[..., 1] = _quoted(block.attributes)
    cells[..., 2] = _quoted(VERDICTS)[judged.verdict]
    cells[..., 3] = _decimals(",")[np.rint(judged.yes_rate * 10_000).astype(int)]
    cells[..., 4] = _decimals("\r\n")[np.rint(judged.confidence * 10_000).astype(int)]
    return "".join(cells.ravel().tolist()), np.bincount(judged.verdict.ravel(), minlength=len(VERDICTS))


def _quoted(names: Iterable[str]) -> Values:
    """Each name as a cell of CSV, with the comma that follows it."""
    cells = []
    for name in names:
        write_rows(line := io.StringIO(), [(name, None)])
        cells.append(line.getvalue().removesuffix("\r\n"))
    return np.array(cells, object)


@cache
def _decimals(ending: str) -> Values:
    """Every number from 0 to 1 in four decimals, since looking one up is far quicker than formatting it."""
    return np.array([f"{step / 10_000:.4f}{ending}" for step in range(10_001)], object)
