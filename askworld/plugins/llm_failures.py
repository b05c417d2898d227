"""Reading the errors of OpenAI-compatible servers, which each word them in their own way."""

import re
from typing import NamedTuple

from askworld.core.errors import PollError
from askworld.plugins.remote.complaints import ACCOUNT, RATE_LIMIT, plain_words
from askworld.plugins.remote.error_signs import error_signs
from askworld.plugins.remote.responses import HttpResponse

# These match plain words.
FILTERED_PROMPT = re.compile(
    r"content (filter|policy|management)|moderation|flagged|responsible ?ai|usage polic|content exists risk"
    r"|inappropriate content"
)
LONG_PROMPT = re.compile(r"context (length|window|size)|too long|reduce the length|input token count|model len")
LOW_LIMIT = re.compile(
    r"could not finish|output limit was reached|higher max|integer below min"
    r"|tokens (\w+ ){0,3}(too (low|small)|at least|greater than)"
)
BAD_MODEL = re.compile(r"model (\w+ ){0,4}(not found|decommissioned|does not exist)|(invalid|unknown|such) model")
BAD_OPTION = re.compile(r"unsupported (parameter|value)")
RAISE_LIMIT = "the model ran out of tokens before it answered; raise max_tokens"


class ProviderError(NamedTuple):
    """A reply that is an error. Gateways send one with status 200, at the top or in a choice."""

    reply: HttpResponse
    status: int | None  # the real one, if it is known
    words: str  # they begin with the parameter at fault, where the server names one

    @classmethod
    def in_reply(cls, reply: HttpResponse) -> "ProviderError | None":
        """None if the reply tells of no error."""
        if not reply.ok:
            document = reply.document()
            error = document.get("error", document) if isinstance(document, dict) else None
            named = [error.get(key) or "" for key in ("param", "type")] if isinstance(error, dict) else []
            return cls(reply, reply.status, plain_words([*named, reply.explanation()]))
        document = reply.json()
        listed = document.get("choices") if isinstance(document, dict) else document
        choices = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
        sign = next(error_signs(document, choices), None)
        return None if sign is None else cls(reply, sign.status(), sign.words())

    def may_be_about_options(self, *, names_one: bool) -> bool:
        """Whether the same prompt might be answered with other fields in the request."""
        statuses = (400, 403, 404, 422, 500, 501, None) if names_one else (400, 422)
        other_causes = [FILTERED_PROMPT, LONG_PROMPT, LOW_LIMIT, RATE_LIMIT]
        if not names_one:  # an option may well be refused for this account or this model
            other_causes += ACCOUNT, BAD_MODEL
        return self.status in statuses and not any(cause.search(self.words) for cause in other_causes)

    def failure(self, detail: str = "") -> PollError:
        """The error for the poll."""
        if self.status == 400 and LOW_LIMIT.search(self.words) and not LONG_PROMPT.search(self.words):
            detail = RAISE_LIMIT
        if self.reply.ok:
            message = "the provider reports an error" + (f" with status {self.status}" if self.status else "")
            failure = self.reply.reported_failure(message + (detail and f": {detail}"), self.words, self.status)
        else:
            failure = self.reply.failure(detail)
        if detail == RAISE_LIMIT or (self.status in (400, 403, None) and FILTERED_PROMPT.search(self.words)):
            failure.refused_request, failure.retry = True, False
        elif self.status in (404, 410) or BAD_MODEL.search(self.words) or BAD_OPTION.search(self.words):
            failure.refused_request = False  # every request will fail alike
        return failure
