"""The knowledge base as its users see it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from askworld.core.errors import DataError, QueryError, unknown
from askworld.data.files import PathLike, check_writable
from askworld.data.tables import TableSource

from . import calls
from .beliefs import Belief
from .calls import Call, OrderedMap, Question
from .database import Database
from .importing import Added, add_tables, add_vote
from .reading import read_texts, read_votes
from .rules import VERDICTS, Precision, Rule, RuleOptions
from .settings import MAX_NAME, FitSettings
from .snapshot import Fit, Tile, attribute_id, attribute_names, current_fit, current_rule, read_pair, read_tiles

if TYPE_CHECKING:
    from .evaluation import Evaluation

KEPT_RULES = 64


class YesRateKB:
    """Crowd votes in, high-precision facts out, all in one SQLite file.

    Threads may share one of these, and processes may share its file. Methods that make calls take the keywords of
    `RuleOptions`; by default the calls of each class have a precision of 0.95.
    """

    def __init__(self, path: PathLike, *, create: bool = False) -> None:
        self._database = Database(path, create=create)
        self._rules: dict[tuple[object, str], Rule] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def attributes(self) -> list[str]:
        with self._database.reading() as connection:
            return attribute_names(connection)

    @property
    def last_fit(self) -> Fit | None:
        with self._database.reading() as connection:
            return current_fit(connection)

    def add(
        self, votes: TableSource | None = None, *, entities: TableSource | None = None, again: bool = False
    ) -> Added:
        """Import votes, side text or both: all of it or none. Votes imported before are left out, unless `again`."""
        table = None if votes is None else read_votes(votes)
        texts = {} if entities is None else read_texts(entities)
        path = str(Path(votes).resolve()) if isinstance(votes, str | os.PathLike) else None
        with self._database.writing() as connection:
            return add_tables(connection, table, texts, path, again)

    def vote(self, entity: str, attribute: str, vote: bool | None) -> None:
        """Record one vote, or with None an abstention. It counts in the very next answer."""
        if vote not in (True, False, None):
            raise DataError(f"a vote is True, False or None, not {vote!r}")
        if not all(isinstance(name, str) and name.strip() and len(name) <= MAX_NAME for name in (entity, attribute)):
            raise DataError(f"an entity and an attribute are each named by 1 to {MAX_NAME:,} characters of text")
        with self._database.writing() as connection:
            add_vote(connection, entity, attribute.strip(), int(bool(vote)), int(vote is not None and not vote))

    def fit(
        self,
        network: str = "lowrank",
        *,
        encoding: str = "raw",
        preset: str = "small",
        zero_alien_votes: bool = False,
        seed: int = 0,
        gold: TableSource | None = None,
    ) -> Fit:
        """Learn every pair's prior, and measure what precision the votes back.

        `gold` labels train nothing. With them, a precision is promised only where they confirm it too.
        """
        settings = FitSettings(network, encoding, preset, zero_alien_votes, seed)
        from .fitting import fit

        return fit(self._database, settings, gold)

    def belief(self, entity: str, attribute: str) -> Belief | None:
        """A pair's prior, votes and posterior, or None if the entity or the attribute is not here."""
        found = self._pair(entity, attribute)
        return None if found is None else found[1]

    def lookup(self, entity: str, attribute: str, **options: Unpack[RuleOptions]) -> Call:
        """The call on one pair."""
        found = self._pair(entity, attribute)
        if found is None:
            with self._database.explaining():
                attribute_id(self._database.connection, attribute)  # Only an unknown attribute is an error.
        rule = self._rules.get((found and found[0], repr(options)))
        if rule is None:
            with self._database.reading() as connection:
                rule, found = current_rule(connection, options), read_pair(connection, entity, attribute) or found
            if len(self._rules) >= KEPT_RULES:
                self._rules.clear()
            self._rules[found and found[0], repr(options)] = rule
        if found is None:
            return Call(entity, attribute, "unknown", 0.5, 0.5, "the knowledge base has no such entity")
        return calls.call(rule, entity, attribute, found[1])

    def query(self, attribute: str, *, verdict: str = "yes", **options: Unpack[RuleOptions]) -> list[Call]:
        """The entities that have an attribute, surest first. `verdict` may also be "no", "unknown" or "all"."""
        if verdict not in (*VERDICTS, "all"):
            raise QueryError(unknown("verdict", verdict, [*VERDICTS, "all"]))
        with self._pairs(options, attribute) as (rule, tiles):
            return calls.find(rule, tiles, verdict)

    def export(self, path: PathLike, *, map: OrderedMap = map, **options: Unpack[RuleOptions]) -> dict[str, int]:
        """Write the call on every entity and attribute as CSV, and count the verdicts. `map` scores the blocks."""
        check_writable(path, self._database.path)
        with self._pairs(options) as (rule, tiles):
            return calls.export(rule, tiles, path, map)

    def next(self, count: int = 20, *, attribute: str | None = None, **options: Unpack[RuleOptions]) -> list[Question]:
        """The pairs where one more vote is most likely to settle a call."""
        if count < 1:
            raise QueryError(f"count must be at least 1, not {count}")
        with self._pairs(options, attribute) as (rule, tiles):
            return calls.questions(rule, tiles, count)

    def refusals(self, **options: Unpack[RuleOptions]) -> dict[str, str]:
        """For each class whose precision the votes cannot back, why."""
        with self._database.reading() as connection:
            rule = current_rule(connection, options)
        return rule.refusals if isinstance(rule, Precision) else {}

    def evaluate(self, gold: TableSource | None = None, **options: Unpack[RuleOptions]) -> "Evaluation":
        """Calibration on held-out votes and, given gold labels, each rule's precision and recall."""
        from .evaluation import evaluate

        with self._database.reading() as connection:
            return evaluate(connection, gold, options)

    def _pair(self, entity: str, attribute: str) -> tuple[object, Belief] | None:
        with self._database.explaining():
            return read_pair(self._database.connection, entity, attribute)

    @contextmanager
    def _pairs(self, options: RuleOptions, attribute: str | None = None) -> Iterator[tuple[Rule, Iterator[Tile]]]:
        with self._database.reading() as connection:
            yield current_rule(connection, options), read_tiles(connection, attribute)
