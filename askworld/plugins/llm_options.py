"""Learning which of a request's optional fields a server refuses."""

import logging
import re
from collections.abc import Collection, Mapping
from itertools import combinations

from cachetools import LRUCache

from askworld.plugins.remote.complaints import plain_words

log = logging.getLogger("askworld")

# How each field may be spoken of, in plain words.
MENTIONS = {
    "temperature": re.compile(r"\btemperature\b"),
    "max_tokens": re.compile(r"\bmax(imum)? (new |output )?tokens\b"),
    "max_completion_tokens": re.compile(r"\bmax completion tokens\b"),
    "logprobs": re.compile(r"\blog ?prob"),
}
UNSUPPORTED = re.compile(r"unsupported|not (\w+ )?(support|allow|permit|enabled|accept)|unrecogni[sz]ed|deprecated")
# Prompts that were refused with every choice of fields, after which the fields are taken to be blameless.
MOST_FAILED_SEARCHES = 3

Fields = Mapping[str, object]


class OptionalFields:
    """The fields that requests carry unless the server refuses them.

    A field that a refusal names is left out from then on. If a refusal names none, that prompt alone is sent again
    with other choices of fields, and a choice is kept only once it has been answered.

    Attributes:
        needs_logprobs: Scores have been graded, so log-probabilities cannot be given up.
    """

    def __init__(self, resource: str, fields: Fields, fixed: Collection[str]) -> None:
        self.needs_logprobs = False
        self._resource = resource
        self._fields: Fields = {name: value for name, value in fields.items() if name not in fixed}
        self._has_answered, self._failed_searches = False, 0
        self._untried = LRUCache[int, list[Fields]](4096)  # by the prompt's hash

    def to_send(self, prompt: str) -> Fields:
        untried = self._untried.get(hash(prompt)) if self._untried else None
        return untried[0] if untried else self._fields

    def answered(self, prompt: str, sent: Fields) -> None:
        if not self._has_answered and hash(prompt) in self._untried:
            self._keep(sent)
        self._has_answered = True
        self._untried.clear()

    def named_in(self, words: str, prompt: str, sent: Fields) -> str | None:
        """The field that a refusal names first. It may only be quoting the prompt, so a name in that is passed over."""
        quotable = plain_words(prompt) + prompt.lower()
        mentions = ((name, MENTIONS[name].search(words)) for name in sent if name in MENTIONS)
        places = {name: found.start() for name, found in mentions if found and found[0] not in quotable}
        return min(places, key=places.__getitem__, default=None)

    def adapt(self, prompt: str, sent: Fields, named: str | None, words: str) -> bool:
        """Take in a refusal. Returns whether the prompt's next request will differ from the one that was `sent`."""
        if sent != self.to_send(prompt):  # another poll has learnt something in the meantime
            return True
        if named is not None and named in self._fields and (not self._has_answered or UNSUPPORTED.search(words)):
            self._keep(_without(self._fields, [named]))
            self._untried.clear()
            return True
        return not self._has_answered and self._failed_searches < MOST_FAILED_SEARCHES and self._search(hash(prompt))

    def _search(self, key: int) -> bool:
        untried = self._untried[key][1:] if key in self._untried else self._choices()
        if untried:
            self._untried[key] = untried
        else:
            self._untried.pop(key, None)
            self._failed_searches += 1
        return bool(untried)

    def _choices(self) -> list[Fields]:
        """Every other choice of fields, the least harmful first. None of them lifts the limit on tokens."""
        names = [name for name in ("temperature", "max_tokens", "logprobs") if name in self._fields]
        sets = [chosen for size in (1, 2, 3) for chosen in combinations(names, size)]
        sets = [chosen for chosen in sets if not (self.needs_logprobs and "logprobs" in chosen)]
        return [_without(self._fields, chosen) for chosen in sorted(sets, key=lambda chosen: "logprobs" in chosen)]

    def _keep(self, fields: Fields) -> None:
        if refused := [name for name in self._fields if name in MENTIONS and name not in fields]:
            log.warning("resource %r: requests do without %s, which is refused", self._resource, " and ".join(refused))
        self._fields = fields


def _without(fields: Fields, refused: Collection[str]) -> Fields:
    dropped = {*refused, "top_logprobs"} if "logprobs" in refused else refused
    kept = {name: value for name, value in fields.items() if name not in dropped}
    return kept | {"max_completion_tokens": fields["max_tokens"]} if "max_tokens" in refused else kept
