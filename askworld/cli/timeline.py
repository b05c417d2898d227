"""An answer as text, with each poll as a bar on a timeline."""

import math
from collections.abc import Iterable

import click

from askworld.certify.ranges import signals_of
from askworld.core.answer import Answer, PollTrace
from askworld.core.catalog import Poll
from askworld.core.question import Proposal

WIDTH = 28
MAX_SCORES = 3
COLOURS = {"yes": "green", "answered": "green", "no": "red", "ok": "cyan", "error": "red"}
BARS = {"ok": "=", "error": "x", "timeout": "-", "cancelled": "-"}
WHY_UNAVAILABLE = {
    "failing": "it keeps failing",
    "changed": "it has changed since it was recorded",
    "busy": "it had no room in time",
    "total spend": "the total spending cap was reached",
}


def render(answer: Answer, deadline: float | None = None, *, takes_value: bool = False) -> str:
    """The verdict, then a line for each poll. The timeline runs to `deadline` if given, else to the answer."""
    said = repr(answer.value) if isinstance(answer.value, str) else answer.verdict
    verdict = click.style(said, fg=COLOURS.get(answer.verdict, "yellow"), bold=True)
    chance = (
        f"  P{'' if takes_value else '(yes)'} = {answer.probability:.3f}" if answer.value or not takes_value else ""
    )
    lines = [
        f"{_escaped(answer.predicate)}({answer.instance!r}): {verdict}{chance}"
        f"  ({answer.reason}, {_duration(answer.seconds)}, spent {answer.spent:g})"
    ]
    span = max(deadline or 0.0, answer.seconds, 1e-9)
    names = [_escaped(str(Poll(poll.resource, poll.predicate))) for poll in answer.polls]
    width = max(map(len, names), default=0)
    lines += [
        f"  {name:<{width}} |{_bar(poll, span)}| {_duration(poll.seconds):>7} {poll.price:>5g}  "
        f"{_result(poll, answer.predicate)}"
        for name, poll in zip(names, answer.polls, strict=True)
    ]
    if answer.polls:
        lines.append(click.style(f"  {'':<{width}} 0{_duration(span):>{WIDTH + 1}} {'took':>7} price", dim=True))
    if others := answer.candidates[answer.value is not None :]:
        shown = ", ".join(f"{value!r} {probability:.3f}" for value, probability in others)
        lines.append(f"  {'other ' * (answer.value is not None)}candidates: {shown}")
    lines += [f"  without {_escaped(name)}: {WHY_UNAVAILABLE[why]}" for name, why in (answer.unavailable or {}).items()]
    if answer.base_rate is not None:
        lines.append(f"  assuming that {answer.base_rate:.1%} of queries are true")
    return "\n".join([*lines, f"  {answer.note}"] if answer.note else lines)


def _bar(poll: PollTrace, span: float) -> str:
    first = min(int(poll.started / span * WIDTH), WIDTH - 1)
    last = min(max(math.floor((poll.started + poll.seconds) / span * WIDTH + 0.5), first + 1), WIDTH)
    bar = click.style(BARS[poll.status] * (last - first), fg=COLOURS.get(poll.status, "yellow"))
    return " " * first + bar + " " * (WIDTH - last)


def _result(poll: PollTrace, asked: str) -> str:
    if poll.status != "ok":
        return f"{poll.status}: {_escaped(poll.error)}" if poll.error else poll.status
    scores = [(about, *part) for about, score in poll.scores.items() for part in _parts(score)]
    if poll.predicate is None:
        scores.sort(key=lambda score: (score[0] != asked, -(score[2] or 0)))
    shown = [
        " ".join(
            filter(None, [about if poll.predicate is None else "", signal, "" if value is None else f"{value:.3g}"])
        )
        for about, signal, value in scores[:MAX_SCORES]
    ]
    more = f", and {len(scores) - MAX_SCORES} more" if len(scores) > MAX_SCORES else ""
    return _escaped(", ".join(shown) + more) or "no opinion"


def _parts(score: float | dict[str, float] | list[Proposal]) -> Iterable[tuple[str, float | None]]:
    """Each signal with its score, or each value with its confidence."""
    return (
        [(repr(each.value), each.confidence) for each in score]
        if isinstance(score, list)
        else signals_of(score).items()
    )


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def _escaped(text: str) -> str:
    """A source's text with control characters escaped, since a terminal would act on them."""
    return text if text.isprintable() else repr(text)
