"""The shape of a chat completion, and how P(yes) is read out of it."""

import math
import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from askworld.core.errors import PollError

WORD_SCORES = {"yes": 1.0, "no": 0.0}
# What may come before the answer: thoughts, markup, and a label.
PREAMBLE = re.compile(r"(?:.*</think>)?[\W_]*(?:(?:the )?answer(?: is)?\b[\W_]*)?", re.IGNORECASE | re.DOTALL)
# "No doubt" and "no idea" are not a no, and "Yes or no" is neither.
ANSWER = re.compile(r"(yes|no)(?![^\W_])(?!\s*(?:/|or\b|and\b))(?!(?<=no)(?:-\w| +(?!it\b|because\b)\w))", re.I)


class TokenLogprob(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: list["TokenLogprob"] | None = None


class Logprobs(msgspec.Struct):
    content: list[TokenLogprob] | None = None


class ChatMessage(msgspec.Struct):
    content: str | None = None


class ChatChoice(msgspec.Struct):
    message: ChatMessage
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class TokenUsage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(msgspec.Struct):
    choices: Annotated[list[ChatChoice], msgspec.Meta(min_length=1)]
    usage: TokenUsage | None = None


def score_of(choice: ChatChoice) -> float | None:
    """From the log-probabilities if there are any, else 1 or 0 from the text. None if it says neither yes nor no."""
    text = choice.message.content or ""
    thinking = "<think>" in text and "</think>" not in text
    if choice.finish_reason == "length" and (thinking or _answer_start(text) == len(text)):
        raise PollError("the model ran out of tokens before it answered; raise max_tokens")
    token = _answer_token(choice.logprobs.content or [], text) if choice.logprobs else None
    if token is not None and (probability := _probability(token)) is not None:
        return probability
    word = ANSWER.match(text, _answer_start(text))
    return WORD_SCORES[word[1].lower()] if word else None


def _answer_start(text: str) -> int:
    preamble = PREAMBLE.match(text)
    return preamble.end() if preamble else 0


def _answer_token(tokens: Sequence[TokenLogprob], text: str) -> TokenLogprob | None:
    """The token at which the answer begins. Some servers list the tokens of thoughts that the text leaves out."""
    spelt = "".join(token.token for token in tokens)
    start = _answer_start(spelt)
    if spelt[start : start + 1] != text[_answer_start(text) :][:1]:
        return None
    for token in tokens:
        start -= len(token.token)
        if start < 0:
            return token
    return None


def _probability(token: TokenLogprob) -> float | None:
    """P(yes) / (P(yes) + P(no)), over every spelling of each."""
    listed = [(item.token, item.logprob) for item in token.top_logprobs or ()]
    if all(text != token.token for text, _ in listed):
        listed.append((token.token, token.logprob))
    chances = [(text, math.exp(min(logprob, 0.0))) for text, logprob in listed if logprob is not None]
    mass = dict.fromkeys(WORD_SCORES, 0.0)
    for text, chance in chances:
        if (word := re.sub(r"^[\WĠ_]+|[\W_]+$", "", text).lower()) in mass:
            mass[word] += chance
    if not any(mass.values()):
        return None
    # A word missing from the list gets min(half the lowest listed chance, 1 - the sum of the listed chances).
    unlisted = max(0.0, min(min(chance for _, chance in chances) / 2, 1 - sum(chance for _, chance in chances)))
    yes, no = mass["yes"] or unlisted, mass["no"] or unlisted
    return yes / (yes + no)
