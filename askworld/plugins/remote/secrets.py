"""Secrets, which settings name as `${VARIABLE}` and which never reach a message or a fingerprint."""

import os
import re
from collections.abc import Callable
from urllib.parse import quote

from askworld.core.errors import ConfigError

VARIABLE = re.compile(r"\$\{(\w+)\}")
SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|credential|signature|app_?id", re.IGNORECASE)
WORD = re.compile(r"""[^\s"'`,;()\[\]{}<>]+""")
# Starred or shortened, with a vendor's prefix, too jumbled or too long for a word, or a URL with a query or a login.
LIKE_A_KEY = re.compile(
    r"\*\*|••|xxxx|\w(\.\.\.|…)\w|^(\.\.\.|…)\w|\b(sk|pk|gsk|xai|hf)[-_]\w|[a-z]\d+[a-z]{2}|[a-z\d+=]{24}|\?\S*=|//\S*@",
    re.IGNORECASE,
)
CREDENTIAL = re.compile(r"\b(Bearer|Basic) +(?!token|auth)\S+")
LEAST_PART, LEAST_END = 8, 4  # characters from inside a secret, and from either end, that give part of it away


class Secrets:
    """Reads environment variables, and remembers their values so as to hide them."""

    def __init__(self) -> None:
        self._values: set[str] = set()

    def expand(self, text: str, encode: Callable[[str], str] = str) -> str:
        return VARIABLE.sub(lambda match: encode(self._read(match[1])), text)

    def expand_url(self, text: str, *, at_start: bool = True) -> str:
        """A variable at the start holds a base URL. Any other, such as a password, is percent-encoded."""
        leading = VARIABLE.match(text) if at_start else None
        end = leading.end() if leading else 0
        base, rest = self.expand(text[:end]), self.expand(text[end:], lambda value: quote(value, safe=":"))
        return (base.removesuffix("/") if rest.startswith("/") else base) + rest

    def add(self, value: str) -> None:
        if value:
            self._values |= {value, quote(value, safe=":")}

    def excerpt(self, text: str, length: int = 60) -> str:
        """The start of a server's text, on one line and with every secret masked."""
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, "***")
        return " ".join(text[:length].split())

    def are_in(self, text: str) -> bool:
        """Whether a text holds a key. A server's address and a short word are none, since an answer may hold them."""
        return any(value in text for value in self._values if len(value) >= LEAST_PART and "://" not in value)

    def add_named(self, name: str, value: str) -> None:
        """Hide a value that was written out in the settings, if its name says that it is a credential."""
        if SECRET_NAME.search(name) and value.strip() and "{" not in value:
            self.add(value.split()[-1])  # without a scheme such as "Bearer"

    def explanation(self, text: str, length: int = 300) -> str:
        """The start of a service's error message, without any word that may be part of a key."""
        shown = CREDENTIAL.sub("***", self.excerpt(text, 4 * length))
        shown = WORD.sub(lambda word: "***" if self._gives_away(word[0]) else word[0], shown)
        return "".join(filter(str.isprintable, shown))[:length]

    def _gives_away(self, word: str) -> bool:
        if LIKE_A_KEY.search(word):
            return True
        word = word.casefold().strip(".:!?")
        ends = tuple(piece for piece in re.split(r"[:=*…]", word) if len(piece) >= LEAST_END)
        parts = [word[start : start + LEAST_PART] for start in range(len(word) - LEAST_PART + 1)]
        values = map(str.casefold, self._values)
        return any(value.startswith(ends) or value.endswith(ends) or any(map(value.count, parts)) for value in values)

    def _read(self, name: str) -> str:
        value = os.environ.get(name, "").strip()
        if not value:
            raise ConfigError(f"the environment variable {name} is not set")
        if not value.isprintable():
            raise ConfigError(f"the environment variable {name} holds a line break or another control character")
        self.add(value)
        return value


def mask_names(text: str) -> str:
    """The text with its variables' names removed, so that renaming one does not change a fingerprint."""
    return VARIABLE.sub("${}", text)
