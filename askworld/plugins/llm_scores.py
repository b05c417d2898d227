"""The shape of a chat completion, and how P(yes) is read out of it."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from askworld.core.errors import PollError
from askworld.core.resource import Score
from askworld.plugins.llm_failures import RAISE_LIMIT
from askworld.plugins.remote.complaints import CLEAR_OUTAGE, plain_words

WORD_SCORES = {"yes": 1.0, "no": 0.0}
THOUGHT = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|analysis|reflection|scratchpad)"
# As in <think>, [THINK], ◁think▷, <|begin_of_thought|>, and the channels of gpt-oss.
THOUGHTS_BEGIN = re.compile(rf"\s*(?:[<\[◁]\|?(?:begin_of_|start_)?{THOUGHT}\|?[>\]▷]|<\|channel\|>analysis)", re.I)
THOUGHTS_END = re.compile(
    rf"(?:[<\[◁]\|?(?:/|end_of_|end_){THOUGHT}\|?[>\]▷]|<\|channel\|>final<\|message\|>|assistantfinal)"
    r"(?:\s*<\|(?:begin_of_solution|start_response|begin_of_box)\|>)?",
    re.IGNORECASE,
)
# What may come before the answer: thoughts, markup, and a label.
PREAMBLE = re.compile(rf"(?:.*{THOUGHTS_END.pattern})?[\W_]*(?:(?:the )?answer(?: is)?\b[\W_]*)?", re.I | re.DOTALL)
# "No doubt" and "no idea" are not a no, and "Yes or no" is neither.
ANSWER = re.compile(r"(yes|no)(?![^\W_])(?!\s*(?:/|or\b|and\b))(?!(?<=no)(?:-\w| +(?!it\b|because\b)\w))", re.I)
# These two match plain words, in which "can't" is "can t".
UNSURE = re.compile(
    r"\bnot (sure|certain|enough)|\b(don t|do not) (know|have)|^no (idea|one knows|clue)|^(maybe|perhaps|it depends)"
    r"|\b(unsure|unknown|uncertain|unclear)\b|\b(cannot|can t|unable to) (determine|tell|say|verify|confirm|be sure)"
)
REFUSAL = re.compile(
    r"^(i m |i am )?sorry|^i apologi[sz]e|^as an ai|\bi (cannot|can t|can not|won t|will not|refuse|must decline)"
    r"|\bi (m|am) (unable|not able|not allowed)|(content|usage|safety) polic"
)
FILTERED = {"content_filter", "safety", "refusal", "prohibited_content", "blocklist", "recitation"}
BROKEN_OFF = {"error", "abort", "insufficient_system_resource"}
CUT_OFF = {"length", "max_tokens", "model_length"}
REFUSED, NO_ANSWER = "the model refused this prompt", "the reply holds no answer from the model"
TEXT_PARTS = {"text", "output_text"}
LEAST_MASS = 0.1  # of yes and no together, where the model said neither; below it their ratio is noise


class TokenLogprob(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: list["TokenLogprob"] | None = None
    bytes: Any = None  # of UTF-8, since a token may be part of a character


class Logprobs(msgspec.Struct):
    content: list[TokenLogprob] | None = None


class ContentPart(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    thought: bool | None = None


class ChatMessage(msgspec.Struct):
    content: str | list[ContentPart | str] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            parts = (ContentPart(text=part) if isinstance(part, str) else part for part in self.content)
            return "".join(part.text or "" for part in parts if part.type in TEXT_PARTS and not part.thought)
        return self.content or ""


class ChatChoice(msgspec.Struct):
    message: ChatMessage | None = None  # Gemini leaves it out when a filter or the limit stopped the model
    logprobs: Logprobs | list[TokenLogprob] | None = None
    finish_reason: str | None = None


class Completion(msgspec.Struct):
    choices: Annotated[list[ChatChoice], msgspec.Meta(min_length=1)]


class ModelReply(NamedTuple):
    """What the model wrote, and why it stopped."""

    text: str
    finish: str
    tokens: list[TokenLogprob]

    @classmethod
    def of(cls, choice: ChatChoice) -> "ModelReply":
        """Raises `PollError` if the provider broke it off, or it was refused or filtered."""
        message, logprobs = choice.message or ChatMessage(), choice.logprobs
        finish = (choice.finish_reason or "").lower()
        if finish in BROKEN_OFF:
            raise PollError("the provider broke off the answer", retry=True)
        if finish.partition(":")[0] in FILTERED or message.refusal:
            raise PollError(f"{REFUSED}, or a filter did", refused_request=True)
        return cls(message.text, finish, (logprobs.content if isinstance(logprobs, Logprobs) else logprobs) or [])

    @property
    def has_logprobs(self) -> bool:
        return any(token.logprob is not None for token in self.tokens)

    @property
    def without_thoughts(self) -> str:
        """Empty if the thoughts never ended."""
        ends = [match.end() for match in THOUGHTS_END.finditer(self.text)]
        return self.text[ends[-1] :] if ends else "" if THOUGHTS_BEGIN.match(self.text) else self.text


class ModelScore(NamedTuple):
    score: Score
    has_logprobs: bool  # whether the server sent any


def score_of(choice: ChatChoice) -> ModelScore:
    """From the log-probabilities if there are any, else 1 or 0 from the text. None if it says neither yes nor no.

    Raises:
        PollError: The model did not get to answer, or would not.
    """
    text, finish, tokens = reply = ModelReply.of(choice)
    said = text[_answer_start(text) :] if reply.without_thoughts else ""
    token = _answer_token(tokens, text) if said else None
    if word := ANSWER.match(said):
        probability = _probability(token, 0.0) if token else None
        return ModelScore(WORD_SCORES[word[1].lower()] if probability is None else probability, reply.has_logprobs)
    return ModelScore(_score_without_answer(plain_words(said), token, finish), reply.has_logprobs)


def _score_without_answer(words: str, token: TokenLogprob | None, finish: str) -> float | None:
    """The model's words, if it has any, begin with neither yes nor no."""
    unsure = UNSURE.search(words)
    if not unsure and REFUSAL.search(words):
        raise PollError(REFUSED, refused_request=True)
    if unsure and words.startswith("no "):
        return None
    if token is not None and (probability := _probability(token, LEAST_MASS)) is not None:
        return probability
    if finish in CUT_OFF and not unsure:
        raise PollError(RAISE_LIMIT, refused_request=True)
    if not words or CLEAR_OUTAGE.search(words):
        raise PollError(NO_ANSWER, retry=True)
    return None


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


def _probability(token: TokenLogprob, least_mass: float) -> float | None:
    """P(yes) / (P(yes) + P(no)), over every spelling of each."""
    listed = [(item.token, item.logprob) for item in token.top_logprobs or ()]
    if all(text != token.token for text, _ in listed):
        listed.append((token.token, token.logprob))
    chances = [(text, math.exp(min(logprob, 0.0))) for text, logprob in listed if logprob is not None]
    mass = dict.fromkeys(WORD_SCORES, 0.0)
    for text, chance in chances:
        if (word := re.sub(r"^[\WĠ_]+|[\W_]+$", "", text).lower()) in mass:
            mass[word] += chance
    if sum(mass.values()) <= least_mass:
        return None
    # A word missing from the list gets min(half the lowest listed chance, 1 - the sum of the listed chances).
    unlisted = max(0.0, min(min(chance for _, chance in chances) / 2, 1 - sum(chance for _, chance in chances)))
    yes, no = mass["yes"] or unlisted, mass["no"] or unlisted
    return yes / (yes + no)
