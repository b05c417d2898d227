"""How a choice or an open value is read out of a chat completion."""

import re
from contextlib import suppress
from heapq import nlargest

from askworld.core.errors import PollError
from askworld.core.question import CATEGORIES, MOST_PROPOSALS, Proposal, Question
from askworld.plugins.llm_answers import Span, lines_of, marked_answer, open_answer, unwrapped
from askworld.plugins.llm_confidences import AnswerTokens, ChoiceChances
from askworld.plugins.llm_failures import RAISE_LIMIT
from askworld.plugins.llm_scores import CUT_OFF, NO_ANSWER, REFUSAL, REFUSED, ChatChoice, ModelReply, ModelScore
from askworld.plugins.remote.complaints import check_is_value, plain_words
from askworld.plugins.remote.secrets import Secrets

# It matches plain words, and is narrower than for yes/no, since "Unknown Pleasures" is a value.
NO_OPINION = re.compile(
    r"^(unknown|unsure|uncertain|unclear|not (sure|known|available)|(don t|do not) know|no (idea|answer)|n a|null"
    r"|none( of (these|them|the \w+)( \w+)?)?)$"
    r"|\bi (\w+ )?((don t|do not|dont) (know|have)|have no (idea|information)|(m|am) (not (sure|certain|aware)|unsure))"
    r"|\b(cannot|can t|unable to|couldn t|could not) (be )?(determine|tell|find|verify|identify)"
    r"|\b(not enough|insufficient) information"
)
NEGATION = re.compile(r"\b(not|no|neither|nor|never|unlikely)\b|n['’]t\b", re.IGNORECASE)
# What may follow a choice that begins a line, as in "B) Paris" and "Retail, because".
AFTER_CHOICE = re.compile(r"[*_`\"'”]*(?:[.,:;)](?:\s|$)|\s+[-–—(]|\s+(?:because|since)\b)|\*\*\s")
SHORTEST_MENTION = 3  # characters; in a sentence, "a" and "I" are no choices


class ValueReader:
    """Reads a model's replies about one predicate that takes a value."""

    def __init__(self, predicate: str, question: Question, secrets: Secrets) -> None:
        self._predicate, self._question, self._secrets = predicate, question, secrets
        choices = list(question.choices.values())
        self._choices = {CATEGORIES.key(each): each for each in choices} | {each: each for each in choices}
        self._chances = ChoiceChances(choices)
        words = sorted((each.strip() for each in choices if len(each) >= SHORTEST_MENTION), key=len, reverse=True)
        self._mention = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words)) or '(?!)'})(?![\w+#])", re.IGNORECASE)

    def __call__(self, choice: ChatChoice) -> ModelScore:
        """The values, with confidences if there are log-probabilities. None if the model says that it does not know.

        Raises:
            PollError: The model did not get to answer, would not, or wrote something in which no answer stands out.
        """
        reply = ModelReply.of(choice)
        text, is_cut = reply.without_thoughts, reply.finish in CUT_OFF
        found = (self._choice_in if self._choices else self._value_in)(text, is_cut=is_cut)
        if found is None:
            self._check_no_opinion(text, is_cut=is_cut)
            return ModelScore(None, reply.has_logprobs)
        value, span = found
        if (tokens := AnswerTokens.find(reply.tokens, text, span)) is None:
            return ModelScore([Proposal(value)], has_logprobs=False)
        chances = self._chances.of(tokens, value) if self._choices else {value: tokens.chance()}
        surest = nlargest(MOST_PROPOSALS, chances, key=lambda each: (chances[each], each == value))
        return ModelScore([Proposal(each, chances[each]) for each in surest if chances[each] or each == value], True)

    def _value_in(self, text: str, *, is_cut: bool) -> tuple[str, Span] | None:
        if is_cut or (answer := open_answer(text, self._predicate)) is None:
            return None
        if NO_OPINION.search(words := plain_words(answer.text)) or (REFUSAL.search(words) and " " in words):
            return None
        check_is_value(answer.text, self._secrets)
        return answer.text, answer

    def _choice_in(self, text: str, *, is_cut: bool) -> tuple[str, Span] | None:
        lines = lines_of(text)
        marked = marked_answer(text)
        # The whole reply comes first, since a choice may itself look like markup or a marked answer.
        wholes = [Span(text, 0).cut(), *([marked] if marked else [*lines[:1], *lines[1:][-1:]])]
        for line in wholes:
            for span in line, unwrapped(line):
                if (choice := self._named(span.text)) and not (is_cut and self._may_go_on(span, text)):
                    return choice, span
        if is_cut or not lines:
            return None
        return self._leading(unwrapped(marked or lines[0])) or self._mentioned(marked or lines[-1])

    def _named(self, text: str) -> str | None:
        if choice := self._choices.get(text) or self._choices.get(CATEGORIES.key(text)):
            return choice
        with suppress(Exception):  # the user's function `same` may never have been meant for prose
            return self._question.choices.get(self._question.code(text))
        return None

    def _may_go_on(self, span: Span, text: str) -> bool:
        """Whether a choice at the end of a reply that was cut off may be the start of something else."""
        if text[span.start + len(span.text) :]:
            return False
        return bool(text[: span.start].strip()) or len(self._chances.begun_by(span.text.casefold())) > 1

    def _leading(self, line: Span) -> tuple[str, Span] | None:
        line = line.cut(len(line.text) - len(line.text.lstrip("*_`\"'“(")), 1000)
        for end in reversed([match.start() for match in AFTER_CHOICE.finditer(line.text)]):
            if choice := self._named((span := line.cut(0, end)).text):
                # "Retail, Software or Energy" is no answer.
                after = self._mention.match(line.text[end:].lstrip(" ,;"))
                return None if after else (choice, span)
        return None

    def _mentioned(self, line: Span) -> tuple[str, Span] | None:
        """The only choice that a sentence names, unless it denies or doubts anything."""
        spans = {self._named(match[0]): line.cut(*match.span()) for match in self._mention.finditer(line.text)}
        words = plain_words(line.text)
        if len(spans) != 1 or NEGATION.search(line.text) or NO_OPINION.search(words) or REFUSAL.search(words):
            return None
        check_is_value(line.text, self._secrets)
        ((choice, span),) = spans.items()
        return None if choice is None else (choice, span)

    def _check_no_opinion(self, text: str, *, is_cut: bool) -> None:
        """Raise `PollError` unless a reply without a value says that the model does not know."""
        marked, lines = marked_answer(text), lines_of(text)
        # Doubt in reasoning that was cut off is not the model's last word.
        said = lines[:1] * (len(text) < 100) if is_cut else [marked] if marked else [*lines[:1], *lines[-1:]]
        if any(NO_OPINION.search(plain_words(line.text)) for line in said):
            return
        if REFUSAL.search(words := plain_words(text)):
            raise PollError(REFUSED, refused_request=True)
        if is_cut:
            raise PollError(RAISE_LIMIT, refused_request=True)
        if not words:
            raise PollError(NO_ANSWER, retry=True)
        check_is_value(text, self._secrets)
        problem = "names no one choice" if self._choices else "has no clear answer"
        shown = self._secrets.explanation(text, 80)
        raise PollError(f'the reply {problem} ({shown!r}); have the model end with "Answer: ..."', refused_request=True)
