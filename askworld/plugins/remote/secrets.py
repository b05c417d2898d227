"""Secrets, which settings name as `${VARIABLE}` and which never reach a message or a fingerprint."""

import os
import re
from collections.abc import Callable
from urllib.parse import quote

from askworld.core.errors import ConfigError

VARIABLE = re.compile(r"\$\{(\w+)\}")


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
