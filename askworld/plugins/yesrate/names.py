"""The names of entities, attributes and voters: their ids, and names that look alike."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from askworld.core.errors import DataError
from askworld.data.cells import appearance, column_key

from .beliefs import Values
from .loading import attribute_names, read_shape
from .settings import MAX_ATTRIBUTES, MAX_ENTITIES, MAX_PAIRS

# Characters that print nothing, though Unicode counts them as letters or marks: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f]")
# What exports write for a missing voter. Taken for one person, all their votes on a pair would count once.
NOBODY = {"anonymous", "unknown", "none", "null", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "-", "?"}
_WHOLE_FLOAT = re.compile(r"\A([0-9]+)\.0\Z")


def visible(name: str) -> str:
    """The same for two names that differ only in their spaces, invisible characters or the encoding of accents."""
    if not name.isprintable():
        name = "".join(char for char in name if char.isspace() or unicodedata.category(char) not in ("Cf", "Cc"))
    return appearance(name if name.isascii() else _BLANK.sub("", name))


@lru_cache(100_000)
def voter_name(cell: str) -> str:
    """A voter's name as it is stored, or blank for nobody. pandas writes the id 7 as 7.0 once its column has a gap."""
    name = _WHOLE_FLOAT.sub(r"\1", visible(cell))
    return "" if name.casefold() in NOBODY else name


def register(connection: sqlite3.Connection, table: str, names: Iterable[str]) -> Values:
    """The ids of distinct names of entities, attributes or voters. New ones are added, with the next ids."""
    (next_id,) = connection.execute(f"SELECT ifnull(max(id) + 1, 0) FROM {table}").fetchone()
    ids, new = [], list[tuple[int, str]]()
    for name in names:
        found = connection.execute(f"SELECT id FROM {table} WHERE name = ?", (name,)).fetchone()
        if found is None:
            new.append(found := (next_id + len(new), name))
        ids.append(found[0])
    connection.executemany(f"INSERT INTO {table} (id, name) VALUES (?, ?)", new)
    if table == "entities":
        note_odd_names(connection, new)
    _check_size(*read_shape(connection))
    return np.array(ids, np.int32)


def note_odd_names(connection: sqlite3.Connection, entities: Iterable[tuple[int, str]]) -> None:
    """Remember how the names look that are not what they seem. `entities` are ids and names."""
    odd = [(number, looks) for number, name in entities if (looks := visible(name)) != name]
    connection.executemany("INSERT INTO odd_names VALUES (?, ?)", odd)


def lookalikes(connection: sqlite3.Connection, since: int = 0) -> list[tuple[str, ...]]:
    """The groups of entities whose names look the same, and that include one with the id `since` or more."""
    groups: dict[str, dict[int, str]] = {}
    for looks, number, name in connection.execute(
        """WITH wanted AS (SELECT DISTINCT other.looks FROM entities LEFT JOIN odd_names own ON own.entity = id
               CROSS JOIN odd_names other ON other.looks = ifnull(own.looks, name) WHERE id >= ?)
           SELECT looks, id, name FROM wanted JOIN odd_names USING (looks) JOIN entities ON id = entity
           UNION SELECT looks, id, name FROM wanted JOIN entities ON name = looks ORDER BY id""",
        (since,),
    ):
        groups.setdefault(looks, {})[number] = name
    return [tuple(group.values()) for group in groups.values() if len(group) > 1]


def check_spelling(connection: sqlite3.Connection, attributes: Iterable[str]) -> None:
    """Refuse a new attribute that looks like another: two spellings would silently split its votes."""
    known = dict.fromkeys(attribute_names(connection))
    if new := [name for name in attributes if name not in known]:
        first: dict[str, str] = {}
        for name in [*known, *new]:
            other = first.setdefault(column_key(visible(unicodedata.normalize("NFKC", name))).rstrip("."), name)
            if other != name and name not in known:
                raise DataError(f"the attributes {other!a} and {name!a} look like the same one; spell them alike")


def _check_size(entities: int, attributes: int) -> None:
    for what, count, limit in (
        ("entities", entities, MAX_ENTITIES),
        ("attributes", attributes, MAX_ATTRIBUTES),
        ("entity-attribute pairs", entities * attributes, MAX_PAIRS),
    ):
        if count > limit:
            raise DataError(f"that would make {count:,} {what}, and a knowledge base holds at most {limit:,}")
