"""The `llm` kind: a language model behind any OpenAI-compatible endpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from askworld.core.errors import ConfigError, PollError, RequestError
from askworld.core.question import Question
from askworld.core.resource import Opinion, Priced, Request, Resource, Score
from askworld.plugins.llm_failures import ProviderError
from askworld.plugins.llm_options import Fields, OptionalFields
from askworld.plugins.llm_prices import TokenPrices
from askworld.plugins.llm_prompts import YES_NO, Chat
from askworld.plugins.llm_scores import Completion, score_of
from askworld.plugins.llm_values import ValueReader
from askworld.plugins.remote import templates
from askworld.plugins.remote.prices import amount, priced
from askworld.plugins.remote.responses import HttpResponse, ServiceError
from askworld.plugins.remote.templates import PerPredicate, PredicateTemplates
from askworld.plugins.remote.web import WebSource

PATH = "/chat/completions"
PROMPT_OPTIONS = "tools", "functions", "response_format"  # billed as part of the prompt
TOKEN_LIMITS = "max_tokens", "max_completion_tokens"
NO_LOGPROBS = "the server has stopped giving log-probabilities, without which scores do not mean what they did"


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModel(WebSource):
    """Asks one question in each call, and gives the probability of yes, the likeliest choices, or an open value.

    It also takes the keys of `WebSource`. The defaults of `prompt`, `system` and `max_tokens` suit each predicate.

    Args:
        url: The base of an OpenAI-compatible API, such as `http://localhost:8080/v1`.
        model: The model's name there.
        api_key: Sent as a bearer token. Write `${NAME}` to read an environment variable.
        prompt: A template, or a table with one for each predicate. `{answers}` stands for a predicate's choices, which
            otherwise end the first message.
        system: The system message's template, "" for none, or a table with one for some predicates.
        max_tokens: Raise it for a model that thinks first.
        logprobs: False reads the text alone: 1 or 0, or a value without a confidence.
        options: Further fields of the request.
        input_price: For a million prompt tokens, in the unit of `price`. Each request is then quoted from its length,
            and charged what it used.
        output_price: The same for completion and thinking tokens.
        cached_input_price: The same for prompt tokens that the provider had cached. By default `input_price`.
    """

    model: str
    api_key: str | None = None
    prompt: PerPredicate | None = None
    system: PerPredicate | None = None
    max_tokens: int | None = None
    logprobs: bool = True
    options: dict[str, Any] = field(default_factory=dict)
    input_price: float | None = None
    output_price: float | None = None
    cached_input_price: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        base, mark, query = self.url.partition("?")
        self.url = base.rstrip("/").removesuffix(PATH) + PATH + mark + query
        self._prices = self._token_prices()
        self.expect_questions({})
        if self.max_tokens is not None and self.max_tokens < 1:
            raise ConfigError(f"key 'max_tokens' must be at least 1, not {self.max_tokens}")
        if taken := [key for key in ("model", "messages", "stream") if key in self.options]:
            raise ConfigError(f"key 'options' cannot set {taken[0]!r}")

    def defaults(self) -> Mapping[str, Any]:
        predicates = None if self.prompt is None else templates.covered_predicates(self.prompt)
        defaults = {**super().defaults(), "predicates": predicates}
        if self._prices is not None:
            chats = [self._new_chat(name, None) for name in predicates or [""]]
            defaults["price"] = max(self._most(self._prices, chat, chat.fixed_text) for chat in chats)
        return defaults

    def expect_questions(self, questions: Mapping[str, Question]) -> None:
        self._questions, self._chats = questions, dict[str, Chat]()

    def quote(self, request: Request) -> float | None:
        if self._prices is None or (isinstance(self.prompt, dict) and request.predicate not in self.prompt):
            return None
        chat = self._chat(request.predicate or "")
        try:
            return self._most(self._prices, chat, "".join(message["content"] for message in chat.messages(request)))
        except RequestError:  # the poll will say why
            return None

    def prepare(self, resource: Resource) -> None:
        if resource.scope != "predicate":
            raise ConfigError("a language model answers one question at a time, so its scope must be 'predicate'")
        self.expect_questions(resource.questions)
        PredicateTemplates("prompt", self.prompt or "", resource, str)  # refuses a table that lacks a predicate
        # "" stands for any yes/no predicate that no table names.
        named = ["", *resource.questions, *(self.system if isinstance(self.system, dict) else ())]
        names = [self._chat(about).names for about in resource.predicates or named]
        for each in names:
            templates.check_placeholders(each, resource)
        self._reads = self.outer_names().union(*names)
        self._readers = {name: ValueReader(name, each, self._secrets) for name, each in resource.questions.items()}
        fields: dict[str, object] = {"temperature": 0}
        if "max_completion_tokens" not in self.options:
            fields["max_tokens"] = None  # each predicate has its own
        if self.logprobs and self.options.get("logprobs", True):  # `top_logprobs` alone is refused
            fields |= {"logprobs": True, "top_logprobs": 5}  # the most that every provider allows
        self._optional = OptionalFields(resource.name, fields, fixed=self.options)
        self.add_header("Content-Type", "application/json")
        if self.api_key:
            self._secrets.add(self.api_key)
            self.add_header("Authorization", f"Bearer {self.api_key}")

    def expect_graded_scores(self) -> None:
        self._optional.needs_logprobs = bool(self.options.get("logprobs", self.logprobs))

    async def poll(self, request: Request) -> Opinion | Priced:
        predicate = request.predicate or ""
        chat = self._chat(predicate)
        messages = chat.messages(request)
        prompt = " ".join(message["content"] for message in messages)
        sent = self._optional.to_send(prompt)
        limit = {name: chat.max_tokens for name in TOKEN_LIMITS if name in sent}
        body = {"model": self.model, "messages": messages, **sent, **limit, **self.options}
        reply = await self.call(request, "POST", msgspec.json.encode(body))
        return priced(reply, lambda: self._score_in(reply, predicate, prompt, sent), self._bill)

    def reads(self) -> set[str]:
        return self._reads

    def reports_prices(self) -> bool:
        return self.input_price is not None

    def scoring_settings(self) -> object:
        keys = "model", "prompt", "system", "max_tokens", "logprobs", "options"
        # A default counts as that of yes/no, so that the fingerprint does not depend on the predicates declared.
        settings = {key: getattr(self, key) for key in keys}
        return msgspec.to_builtins(YES_NO._asdict() | {key: each for key, each in settings.items() if each is not None})

    def _chat(self, predicate: str) -> Chat:
        if predicate not in self._chats:
            self._chats[predicate] = self._new_chat(predicate, self._questions.get(predicate))
        return self._chats[predicate]

    def _new_chat(self, predicate: str, question: Question | None) -> Chat:
        prompt, system = (key.get(predicate) if isinstance(key, dict) else key for key in (self.prompt, self.system))
        return Chat(prompt, system, self.max_tokens, question)

    def _token_prices(self) -> TokenPrices | None:
        given = [price for price in (self.input_price, self.output_price, self.cached_input_price) if price is not None]
        if not given:
            return None
        if self.input_price is None or self.output_price is None or None in map(amount, given):
            raise ConfigError("give both of the keys 'input_price' and 'output_price', as numbers of zero or more")
        cached = self.input_price if self.cached_input_price is None else self.cached_input_price
        return TokenPrices(self.input_price, self.output_price, cached)

    def _most(self, prices: TokenPrices, chat: Chat, prompt: str) -> float:
        options = self.options
        limit = amount(options.get("max_completion_tokens", options.get("max_tokens"))) or chat.max_tokens
        schemas = "".join(str(options[key]) for key in PROMPT_OPTIONS if key in options)
        return prices.most(prompt + schemas, limit * (amount(options.get("n")) or 1))

    def _bill(self, reply: HttpResponse, result: Opinion | PollError) -> float | None:
        if self._prices is None:
            return None
        document = reply.document()
        price = self._prices.billed(document.get("usage") if isinstance(document, dict) else None)
        return 0.0 if price is None and isinstance(result, ServiceError) else price

    def _score_in(self, reply: HttpResponse, predicate: str, prompt: str, sent: Fields) -> Score:
        if error := ProviderError.in_reply(reply):
            raise self._failure(error, prompt, sent)
        try:
            completion = msgspec.convert(reply.json(), Completion)
        except msgspec.ValidationError as problem:
            raise PollError(f"the response is not a chat completion: {problem}") from None
        self._optional.answered(prompt, sent)
        score, has_logprobs = self._readers.get(predicate, score_of)(completion.choices[0])
        if self._optional.needs_logprobs and not has_logprobs:
            raise PollError(NO_LOGPROBS)
        if has_logprobs:
            self.expect_graded_scores()
        return score

    def _failure(self, error: ProviderError, prompt: str, sent: Fields) -> PollError:
        named = self._optional.named_in(error.words, prompt, sent)
        if not error.may_be_about_options(names_one=named is not None):
            return error.failure()
        if named == "logprobs" and self._optional.needs_logprobs:
            return PollError(str(error.failure(NO_LOGPROBS)), price=0.0)
        if self._optional.adapt(prompt, sent, named, error.words):
            return PollError(str(error.failure("asking again with other options")), adapted=True, price=0.0)
        return error.failure()
