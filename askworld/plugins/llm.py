"""The `llm` kind: a language model behind any OpenAI-compatible endpoint."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Opinion, Priced, Request, Resource
from askworld.plugins.llm_scores import Completion, TokenUsage, score_of
from askworld.plugins.remote import templates
from askworld.plugins.remote.complaints import plain_words
from askworld.plugins.remote.error_signs import error_signs
from askworld.plugins.remote.templates import PerPredicate, PredicateTemplates, Template
from askworld.plugins.remote.web import HttpResponse, WebSource

log = logging.getLogger("askworld")

PATH = "/chat/completions"
# Request fields that are dropped if the server refuses them, as some models do.
OPTIONAL_FIELD = re.compile(r"\b(top_logprobs|logprobs|temperature|max_tokens)\b")
FILTERED_PROMPT = re.compile(r"content (filter|policy|management)|moderation|flagged")
NO_LOGPROBS = "the server has stopped giving log-probabilities, without which scores do not mean what they did"


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModel(WebSource):
    """Asks a yes/no question, and scores the probability of yes. It also takes the keys of `WebSource`.

    Args:
        url: The base of an OpenAI-compatible API, such as `http://localhost:8080/v1`.
        model: The model's name there.
        api_key: Sent as a bearer token. Write `${NAME}` to read an environment variable.
        prompt: A template, or a table with one for each predicate.
        system: The system message's template, or "" for none.
        max_tokens: Raise it for a model that thinks first.
        logprobs: False scores 1 or 0 from the text alone.
        options: Further fields of the request.
        input_price: For a million prompt tokens, in the unit of `price`. Calls are then charged what they used.
        output_price: The same for completion tokens.
    """

    model: str
    api_key: str | None = None
    prompt: PerPredicate = 'Is "{instance}" a {predicate}?'
    system: str = "Answer with one word: yes or no."
    max_tokens: int = 8
    logprobs: bool = True
    options: dict[str, Any] = field(default_factory=dict)
    input_price: float | None = None
    output_price: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        base, mark, query = self.url.partition("?")
        self.url = base.rstrip("/").removesuffix(PATH) + PATH + mark + query
        prices = [price for price in (self.input_price, self.output_price) if price is not None]
        if len(prices) == 1 or not all(0 <= price < math.inf for price in prices):
            raise ConfigError("give both of the keys 'input_price' and 'output_price', as numbers of zero or more")
        if self.max_tokens < 1:
            raise ConfigError(f"key 'max_tokens' must be at least 1, not {self.max_tokens}")
        if taken := [key for key in ("model", "messages", "stream") if key in self.options]:
            raise ConfigError(f"key 'options' cannot set {taken[0]!r}")

    def defaults(self) -> Mapping[str, Any]:
        return {**super().defaults(), "predicates": templates.covered_predicates(self.prompt)}

    def prepare(self, resource: Resource) -> None:
        if resource.scope != "predicate":
            raise ConfigError("a language model answers one question at a time, so its scope must be 'predicate'")
        self._resource, self._warned_of_price = resource, False
        self._system = Template.parse(self.system)
        self._prompts = PredicateTemplates("prompt", self.prompt, resource, Template.parse)
        for prompt in self._prompts.values():
            templates.check_placeholders(prompt.names | self._system.names, resource)
        self._optional: dict[str, object] = {"temperature": 0}
        if "max_completion_tokens" not in self.options:
            self._optional["max_tokens"] = self.max_tokens
        if self.logprobs:
            self._optional |= {"logprobs": True, "top_logprobs": 5}  # the most that every provider allows
        self._has_succeeded = self._needs_logprobs = False
        self.add_header("Content-Type", "application/json")
        if self.api_key:
            self._secrets.add(self.api_key)
            self.add_header("Authorization", f"Bearer {self.api_key}")

    def expect_graded_scores(self) -> None:
        self._needs_logprobs = bool(self.options.get("logprobs", self.logprobs))

    async def poll(self, request: Request) -> Opinion | Priced:
        messages = [{"role": "system", "content": self._system.render(request)}] if self.system else []
        messages.append({"role": "user", "content": self._prompts.pick(request).render(request)})
        optional = self._optional  # another poll may replace them while this one waits
        body = {"model": self.model, "messages": messages, **optional, **self.options}
        reply = await self.call(request, "POST", msgspec.json.encode(body))
        if not reply.ok:
            raise self._failure(reply, optional, messages)
        completion = _completion_in(reply)
        self._has_succeeded = True
        score, has_logprobs = score_of(completion.choices[0])
        if self._needs_logprobs and not has_logprobs:
            raise PollError(NO_LOGPROBS)
        if has_logprobs:
            self.expect_graded_scores()
        return self._priced(score, completion.usage or TokenUsage(), request)

    def scoring_settings(self) -> object:
        keys = "model", "prompt", "system", "max_tokens", "logprobs", "options"
        return msgspec.to_builtins({key: getattr(self, key) for key in keys})

    def _priced(self, score: float | None, usage: TokenUsage, request: Request) -> Opinion | Priced:
        if self.input_price is None or self.output_price is None:
            return score
        if not usage.prompt_tokens or usage.completion_tokens is None:
            return score
        # Some providers count a model's thoughts only in the total.
        output_tokens = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
        price = (usage.prompt_tokens * self.input_price + output_tokens * self.output_price) / 1e6
        resource = self._resource
        if price > resource.cost_of(request.predicate).price and not self._warned_of_price:
            self._warned_of_price = True
            log.warning("resource %r: a call cost %g; raise its price, or caps will undercount", resource.name, price)
        return Priced(score, price)

    def _failure(self, reply: HttpResponse, sent: Mapping[str, object], messages: object) -> PollError:
        error = _error_in(reply)
        code = str(error.get("code") or error.get("type"))
        if "insufficient_quota" in (code, error.get("type")):
            return PollError(f"HTTP {reply.status}: insufficient_quota")  # a 429 that waiting does not cure
        named = OPTIONAL_FIELD.search(str(error.get("param") or error.get("message")))
        refused = named[0] if named and named[0] in sent and named[0] not in self.options else None
        # An error may only be quoting the prompt. So blame a field only if the prompt lacks its name.
        blamed = refused if refused and reply.status in (400, 403, 422) and refused not in str(messages) else None
        if blamed and "logprobs" in blamed and self._needs_logprobs:
            return PollError(f"HTTP {reply.status}: {NO_LOGPROBS}")
        if blamed and not self._has_succeeded:
            self._drop_field(blamed)
            return PollError(f"the server refuses {blamed}, which is left out from now on", retry=True)
        # The message is left out, since it can hold part of the key.
        failure = self.endpoint_failure(reply, self._secrets.excerpt(code) if re.fullmatch("[a-z_]+", code) else "")
        if reply.status in (400, 403) and FILTERED_PROMPT.search(plain_words(error)):
            failure.refused_request = True
        elif code in ("model_not_found", "model_decommissioned", "unsupported_parameter", "unsupported_value"):
            failure.refused_request = False
        return failure

    def _drop_field(self, refused: str) -> None:
        if refused not in self._optional:  # another poll got here first
            return
        dropped = ("logprobs", "top_logprobs") if "logprobs" in refused else (refused,)
        self._optional = {key: value for key, value in self._optional.items() if key not in dropped}
        if refused == "max_tokens":
            self._optional["max_completion_tokens"] = self.max_tokens
        log.warning("resource %r: the server refuses %s, so requests do without it", self._resource.name, refused)


def _completion_in(reply: HttpResponse) -> Completion:
    """Gateways send a provider's error with status 200, at the top or in a choice."""
    document = reply.json()
    listed = document.get("choices") if isinstance(document, dict) else document
    choices = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    if sign := next(error_signs(document, choices), None):
        status, words = sign.status(), sign.words()
        message = "the provider reports an error" + (f" with status {status}" if status else "")
        if FILTERED_PROMPT.search(words):
            raise PollError(f"{message}: a filter refused this prompt", refused_request=True)
        raise reply.reported_failure(message, words, status)
    try:
        return msgspec.convert(document, Completion)
    except msgspec.ValidationError as error:
        raise PollError(f"the response is not a chat completion: {error}") from None


def _error_in(reply: HttpResponse) -> Mapping[str, object]:
    """OpenAI's error object. Other servers put a plain text in its place, or leave out the wrapper."""
    try:
        document = reply.json()
    except PollError:
        return {}
    error = document.get("error", document) if isinstance(document, dict) else document
    return {"message": error, **error} if isinstance(error, dict) else {"message": error}
