"""Calls on many pairs at once: finding them, writing them out, and choosing what to ask next."""

import io
from collections.abc import Callable, Iterable, Iterator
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


class SuggestedVote(NamedTuple):
    """A pair with no call, and the chance that one more vote gives it one."""

    entity: str
    attribute: str
    chance: float
    yes_rate: float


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


def suggest_votes(rule: Rule, block: PairBlock, count: int) -> Iterator[SuggestedVote]:
    """The block's `count` pairs that one more vote is likeliest to settle, best first."""
    belief = block.belief()
    rows, columns = np.nonzero(~rule.judge(belief).called)
    unsettled = belief[rows, columns]
    rate = unsettled.yes_rate
    if_yes, if_no = (rule.judge(later).called for later in (unsettled.after(yes=1), unsettled.after(no=1)))
    chance = rate * if_yes + (1 - rate) * if_no
    for i in np.argsort(-chance, kind="stable")[: min(count, np.count_nonzero(chance))]:
        yield SuggestedVote(block.entities[rows[i]], block.attributes[columns[i]], float(chance[i]), float(rate[i]))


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
