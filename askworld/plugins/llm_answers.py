"""Finding the answer in what a language model wrote."""

import re
from typing import NamedTuple

LONGEST_ANSWER = 200  # characters; more is prose
LONGEST_PHRASE = 8  # words of a line that is taken for the answer among other lines

# Each has the answer as its group, and the last one in a reply counts.
MARKED = re.compile(
    r"""\\boxed\{(?:\\text\{([^{}]*)\}|((?:[^{}]|\{[^{}]*\})*))\}
    | <answer>\s*([^<]*)</answer>
    | "answer"\s*:\s*(?:"([^"\\\n]*)"|([-\d.]+))
    | (?:^|\b(?:the|my|final|correct|best)[ ]|[.!][ ])[*_\#> ]{0,8}answer(?:[*_]{0,3}[:：]|[ ]is\b:?)
      (?:[*_]{1,3}(?=\s))?\s*(?!\s|[^\n]{0,200}\\boxed)([^\n]+)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
LINE = re.compile(r"^(?!\s*(?:```\w*|---+)\s*$)[ \t]*(\S[^\n]*)", re.MULTILINE)
BOLD = re.compile(r"\*\*([^*\n]+)\*\*(?!:)(?<!:\*\*)")
LEADER = re.compile(r"(?:#{1,6}|[-*>•])\s+")
PAIRS = dict(zip("*_`\"'“‘«「$", "*_`\"'”’»」$", strict=True))
# The full stop of "Acme Inc." and "U.S.A." is part of the name.
ABBREVIATED = re.compile(r"(?:\b(?:inc|ltd|co|corp|bros|jr|sr)|\.[^\W\d_]|\.\.)\.$", re.IGNORECASE)
SENTENCE_END = re.compile(r"""(?:(?<=[^\W\d_]{3})|(?<=[\d"'”’]))\.\s+(?=[A-Z]\w* [a-z])""")


class Span(NamedTuple):
    """A part of a text, with its place."""

    text: str
    start: int

    @classmethod
    def of(cls, match: re.Match[str]) -> "Span":
        """The group that matched."""
        return cls(match[match.lastindex or 0], match.start(match.lastindex or 0))

    def cut(self, start: int = 0, end: int | None = None) -> "Span":
        """A slice, without the space around it."""
        part = self.text[start:end]
        return Span(part.strip(), self.start + start + len(part) - len(part.lstrip()))


def marked_answer(text: str) -> Span | None:
    """What the model last called its answer."""
    return next(map(Span.of, reversed(list(MARKED.finditer(text)))), None)


def lines_of(text: str) -> list[Span]:
    """The lines that are neither blank nor a fence."""
    return [Span.of(match).cut() for match in LINE.finditer(text)]


def open_answer(text: str, predicate: str) -> Span | None:
    """The value in a reply to an open question. None if it is prose in which none stands out."""
    # As in "The capital of Peru is Lima" and "Capital: Lima".
    name = "[ _-]".join(map(re.escape, re.split(r"[\s_-]+", predicate)))
    lead_in = re.compile(
        rf"(?:^\W*{name}\W{{0,2}}:\**|(?:\bthe|['’]s)\b.{{0,30}}\b{name}\b.{{0,200}}? (?:is|was):?) ", re.I
    )
    if marked := marked_answer(text):
        lines = [marked]
    elif len(lines := lines_of(text)) > 1:
        # With reasons after it, the answer is the first line; with reasoning before it, the last.
        told = [line for line in lines if lead_in.search(line.text[:500])]
        phrases = [line for line in (lines[0], lines[-1]) if _is_phrase(line)]
        closing = [line for line in lines[-1:] if len(BOLD.findall(line.text)) == 1]
        lines = told[-1:] or (phrases if len(phrases) == 1 else closing)
    if not lines:
        return None
    line = lines[0]
    if found := lead_in.search(line.text[:500]):
        line = line.cut(found.end())
    if len(bold := list(BOLD.finditer(line.text))) == 1:
        line = line.cut(*bold[0].span(1))
    elif (marked or found) and (end := SENTENCE_END.search(line.text)):
        line = line.cut(0, end.start() + 1)
    answer = unwrapped(line)
    return answer if 0 < len(answer.text) <= LONGEST_ANSWER else None


def unwrapped(span: Span) -> Span:
    """Without the markdown, quotes and full stop around it."""
    span = span.cut()
    if leader := LEADER.match(span.text):
        span = span.cut(leader.end())
    while len(text := span.text) > 1:
        if PAIRS.get(text[0]) == text[-1] and not (text[0] == '"' and '"' in text[1:-1]):
            span = span.cut(1, -1)
        elif text.endswith("**") and text.count("**") == 1:  # it was opened before "Answer:"
            span = span.cut(0, -2)
        elif text[-1] in ".。" and not ABBREVIATED.search(text):
            span = span.cut(0, -1)
        else:
            break
    return span


def _is_phrase(line: Span) -> bool:
    """Whether it is short, and neither a heading, an item of a list nor a sentence."""
    text, words = line.text, len(line.text.split())
    is_sentence = text.endswith((".", "!")) and (words > 3 or re.match(r"(?i)(let|sure|ok|okay|hmm|well)\b", text))
    is_layout = LEADER.match(text) or re.match(r"\d+[.)] ", text) or text.rstrip("*").endswith((":", "?"))
    return words <= LONGEST_PHRASE and not (is_sentence or is_layout)
