"""The keys that facts are filed under. In a name punctuation is idle; in an address or an id it is not."""

import re
import unicodedata

from askworld.plugins.facts.table import PAIR, normalised

MAY_MATTER = re.compile(r"[.@:,;\-‐–—]")
# U.S.A, D.C. and Ph.D., but not t.co.
ABBREVIATION = re.compile(r"(?<![^\W_])(?:(?:[^\W\d_]{1,2}\.){2,}|(?:[^\W\d_]\.)+[^\W\d_])(?!\.?[^\W_])")
DOTTED = re.compile(r"[\w-]\.+[^\W_]")
ADDRESS = re.compile(r"@\w|://")
CODE = re.compile(r"(?=.*\d).*[^\W_][-:,;]+[^\W_]|.*::")
DASHES = str.maketrans("‐–—", "---")


def fact_key(name: str, related: str = "") -> str:
    """What a fact is filed under: a category's name, or a relation's subject and object."""
    return f"{name_key(name)}{PAIR}{name_key(related)}" if related.strip() else name_key(name)


def name_key(name: str) -> str:
    """The normalised name, in which domains, addresses, versions and ids keep their punctuation and accents."""
    if not MAY_MATTER.search(name):
        return normalised(name)
    pieces = [piece for word in name.translate(DASHES).split() for piece in _pieces(word)]
    if not any(exact for _, exact in pieces):
        return normalised(name)
    return " ".join(_exact(text) if exact else normalised(text) for text, exact in pieces)


def _pieces(word: str) -> list[tuple[str, bool]]:
    """Each piece with whether its punctuation matters. Outside an address, `_` stands for a space."""
    if ADDRESS.search(word) or ("." in word and DOTTED.search(ABBREVIATION.sub("", word))):
        return [(word, True)]
    return [(piece, bool(CODE.match(piece))) for piece in word.split("_") if piece]


def _exact(text: str) -> str:
    """Only case goes, and the punctuation of the sentence around it."""
    return unicodedata.normalize("NFC", text).lower().lstrip("(\"'").rstrip(")\"',;.")
