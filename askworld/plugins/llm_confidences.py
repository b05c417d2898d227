"""How sure a language model was of a value, from the log-probabilities of the tokens that it wrote."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from askworld.plugins.llm_answers import Span
from askworld.plugins.llm_scores import TokenLogprob

ENDING = re.compile(rb"(?:\s|<[^<>]{1,30}>){1,8}\Z")  # space, and tokens such as <|im_end|>
MARKUP = re.compile(r"""^[\s*_`"'“‘]+""")
SPACES = str.maketrans("Ġ▁Ċ", "  \n")  # as tokenizers write them


class AnswerTokens(NamedTuple):
    """The tokens that spell an answer, and the next if there is one, at which a longer answer might have gone on."""

    tokens: Sequence[TokenLogprob]
    following: Sequence[TokenLogprob]

    @classmethod
    def find(cls, tokens: Sequence[TokenLogprob], text: str, answer: Span) -> "AnswerTokens | None":
        """None if the tokens do not end with the text. They may begin with thoughts that the text leaves out."""
        pieces = list(map(_bytes, tokens))
        spelt, whole = (ENDING.sub(b"", each) for each in (b"".join(pieces), text.encode(errors="replace")))
        # Tokens and text may differ in the space that they begin with.
        if not spelt.endswith(whole.lstrip()):
            return None
        start = len(spelt) - len(whole) + len(text[: answer.start].encode(errors="replace"))
        ends = list(accumulate(map(len, pieces)))
        first, last = bisect_right(ends, start), bisect_left(ends, start + len(answer.text.encode(errors="replace")))
        own = tokens[first : last + 1]
        return cls(own, tokens[last + 1 : last + 2]) if own and all(each.logprob is not None for each in own) else None

    def chance(self) -> float:
        """Of the whole answer: the product of its tokens' probabilities."""
        return math.prod(map(_chance, self.tokens))

    def branches(self) -> Iterator[tuple[str, float, list[tuple[str, float]]]]:
        """For each token: the answer so far and its chance, and the same for each token that was passed over."""
        written, reached = b"", 1.0
        for token in (*self.tokens, *self.following):
            own = _bytes(token)
            others = [
                (_folded(written + (piece or b"\n")), reached * _chance(other))  # a blank token is the end
                for other in token.top_logprobs or ()
                if (piece := _bytes(other)) != own
            ]
            written, reached = written + own, reached * _chance(token)
            yield _folded(written), reached, others


class ChoiceChances:
    """Gives each choice the probability that the model would have written it, from one reply.

    A token that was passed over counts for the choices that it would have begun, in equal shares if there are several.
    """

    def __init__(self, choices: Collection[str]) -> None:
        self._sorted = sorted((_folded(choice.strip().encode(errors="replace")), choice) for choice in choices)

    def of(self, answer: AnswerTokens, said: str) -> dict[str, float]:
        """`said` is the choice that the answer names."""
        chances, own = defaultdict[str, float](float), 1.0
        for written, reached, others in answer.branches():
            own = reached
            for text, chance in others:
                for choice in (choices := self.begun_by(text) or self._ended_in(text)):
                    chances[choice] += chance / len(choices)
            if self.begun_by(written) == [said]:  # what follows is only spelling
                break
        chances[said] += own
        return {choice: min(chance, 1.0) for choice, chance in chances.items()}

    def begun_by(self, text: str) -> list[str]:
        """The choices that begin with this text, which is in small letters."""
        first, last = (bisect_left(self._sorted, (each,)) for each in (text, text + "\U0010ffff"))
        return [choice for _, choice in self._sorted[first:last]] if text else []

    def _ended_in(self, text: str) -> list[str]:
        """The longest choice that the text begins with, if a word ends there."""
        for end in reversed(range(1, len(text))):
            place = bisect_left(self._sorted, (text[:end],))
            if not text[end].isalnum() and place < len(self._sorted) and self._sorted[place][0] == text[:end]:
                return [self._sorted[place][1]]
        return []


def _folded(text: bytes) -> str:
    """A token may end inside a character, which is then left out."""
    return MARKUP.sub("", unicodedata.normalize("NFC", text.decode(errors="ignore").casefold()))


def _bytes(token: TokenLogprob) -> bytes:
    if isinstance(token.bytes, list):
        with suppress(TypeError, ValueError):
            return bytes(token.bytes)
    return token.token.translate(SPACES).encode(errors="replace")


def _chance(token: TokenLogprob) -> float:
    return 0.0 if token.logprob is None else math.exp(min(token.logprob, 0.0))
