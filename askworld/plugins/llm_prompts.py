"""What a language model is told about each kind of predicate, and how much it may write."""

from typing import NamedTuple

from askworld.core.question import Question
from askworld.core.resource import Request
from askworld.plugins.llm_prices import most_tokens
from askworld.plugins.remote.templates import Placeholder, Template

ANSWERS = "answers"  # the placeholder of the choices
LISTING = "\n\nThe choices:\n{answers}"


class Wording(NamedTuple):
    """The keys of `LanguageModel` whose defaults depend on the kind of predicate."""

    prompt: str
    system: str
    max_tokens: int


YES_NO = Wording('Is "{instance}" a {predicate}?', "Answer with one word: yes or no.", 8)
CHOICE = Wording(
    'What is the {predicate} of "{instance}"?',
    "Answer with one of the choices, written exactly as it is listed, and nothing else.",
    16,  # beyond the longest choice
)
OPEN = Wording(
    CHOICE.prompt,
    "Give only the answer, as briefly as possible, with no sentence around it. If you do not know, say: I don't know.",
    64,
)


class Chat:
    """The messages and the limit on tokens for one predicate. What is None gets the default of the question's kind."""

    def __init__(
        self, prompt: str | None, system: str | None, max_tokens: int | None, question: Question | None
    ) -> None:
        choices = list(question.choices.values()) if question else []
        default = YES_NO if question is None else CHOICE if choices else OPEN
        texts = {"system": default.system if system is None else system}
        texts["user"] = default.prompt if prompt is None else prompt
        self._templates = {role: Template.parse(text) for role, text in texts.items() if text or role == "user"}
        self.max_tokens = max_tokens or default.max_tokens + max(map(most_tokens, choices), default=0)
        if choices:
            self._list("\n".join(choices))

    @property
    def names(self) -> set[str]:
        """The placeholders that a request fills."""
        return {name for template in self._templates.values() for name in template.names}

    @property
    def fixed_text(self) -> str:
        """All that is sent if every placeholder is empty."""
        return "".join(template.fixed_text for template in self._templates.values())

    def messages(self, request: Request) -> list[dict[str, str]]:
        """Raises `RequestError` if the request lacks a field."""
        return [{"role": role, "content": template.render(request)} for role, template in self._templates.items()]

    def _list(self, choices: str) -> None:
        """Put the choices in as fixed text, so that no brace in one is a placeholder."""
        is_placed = ANSWERS in self.names
        for role, template in self._templates.items():
            parts = template.parts if is_placed else [*template.parts, *Template.parse(LISTING).parts]
            is_placed = True
            self._templates[role] = Template(
                [choices if isinstance(part, Placeholder) and part.name == ANSWERS else part for part in parts]
            )
