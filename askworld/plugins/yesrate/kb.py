"""The knowledge base as its users see it."""

import heapq
import os
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from askworld.core.errors import DataError, QueryError, unknown
from askworld.data.files import PathLike, check_writable
from askworld.data.tables import TableSource

from . import calls
from .beliefs import Belief
from .calls import OrderedMap, PairCall, SuggestedVote
from .database import KBDatabase
from .importing import ImportCounts, add_tables, add_vote
from .input_tables import read_texts, read_votes
from .loading import FitSummary, attribute_id, attribute_names, current_fit, current_rule, read_blocks, read_pair
from .rules import VERDICTS, PrecisionRule, Rule, RuleOptions
from .settings import MAX_NAME, FitSettings

if TYPE_CHECKING:
    from .evaluation import KBEvaluation

MAX_CACHED_RULES = 64


class YesRateKB:
    """Crowd votes in, high-precision facts out, all in one SQLite file. Threads may share it, and processes its file.

    Methods with `**options` take these keywords, which choose the rule that calls a pair yes, no or unknown:

        precision: The precision to promise, 0.95 by default, or one for each class as `{"yes": ..., "no": ...}`.
        min_rate, delta: Use the paper's rule: yes if Pr(yes rate ≥ min_rate) ≥ 1 - delta. By default 0.66 and 0.05.
        prior: Use the paper's rule, without each pair's own votes.
        rule: Name the rule: "precision", "paper", "high-recall", "empirical" or "empirical-p".

    Args:
        path: The file.
        create: Make the file if it is not there.

    Raises:
        DataError: From any method, if the file is missing, damaged or closed, or lacks a fit that the rule needs.
        QueryError: From a method with `**options`, if they are not valid or the attribute is unknown.
    """

    def __init__(self, path: PathLike, *, create: bool = False) -> None:
        self._database = KBDatabase(path, create=create)
        self._rules: dict[tuple[object, str], Rule] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, as the end of a `with` block does."""
        self._database.close()

    @property
    def attributes(self) -> list[str]:
        """The attributes' names, in the order that they were added."""
        with self._database.reading() as connection:
            return attribute_names(connection)

    @property
    def last_fit(self) -> FitSummary | None:
        """The summary of the current fit, or None before the first."""
        with self._database.reading() as connection:
            return current_fit(connection)

    def add(
        self, votes: TableSource | None = None, *, entities: TableSource | None = None, again: bool = False
    ) -> ImportCounts:
        """Import votes, side text or both: all of it or none.

        Args:
            votes: A file or DataFrame of `entity,attribute,yes,no` counts, or of `entity,attribute,vote` rows.
            entities: A file or DataFrame of `entity,text`.
            again: Count the votes even if the same table was imported before.

        Returns:
            How many votes, abstentions, entities and attributes are new, and how many rows were left out.

        Raises:
            DataError: A table is malformed, or over a limit.
        """
        table = None if votes is None else read_votes(votes)
        texts = {} if entities is None else read_texts(entities)
        path = str(Path(votes).resolve()) if isinstance(votes, str | os.PathLike) else None
        with self._database.writing() as connection:
            return add_tables(connection, table, texts, path, again)

    def vote(self, entity: str, attribute: str, vote: bool | None) -> None:
        """Record one vote, which counts in the very next answer.

        Args:
            entity: The entity, which may be new.
            attribute: The attribute, which may be new.
            vote: True for yes, False for no, or None to abstain.

        Raises:
            DataError: The vote is anything else, or a name is blank or too long.
        """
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
    ) -> FitSummary:
        """Learn every pair's prior, and measure what precision the votes back.

        Args:
            network: "lowrank", or the paper's "ml", "av" or "iav".
            encoding: How "av" and "iav" see an entity's votes on other attributes: "raw", "maj" or "prob".
            preset: The size of the paper's networks: "small" or "paper".
            zero_alien_votes: The paper's ablation: train with the votes on other attributes, and score without.
            seed: Seeds the folds and the weights.
            gold: A table of `entity,attribute,label`. It trains nothing, but only what it confirms is promised.

        Returns:
            The fit's sizes and held-out loss.

        Raises:
            ModelError: The settings are not valid, or do not go together.
            DataError: Fewer than two pairs have votes, or no gold label is about a known pair.
        """
        settings = FitSettings(network, encoding, preset, zero_alien_votes, seed)
        from .fitting import fit

        return fit(self._database, settings, gold)

    def belief(self, entity: str, attribute: str) -> Belief | None:
        """Return a pair's prior, votes and posterior, or None if the entity or the attribute is unknown."""
        found = self._pair(entity, attribute)
        return None if found is None else found[1]

    def lookup(self, entity: str, attribute: str, **options: Unpack[RuleOptions]) -> PairCall:
        """Return the call on one pair, by the rule in `options`. An unknown entity gets the verdict "unknown"."""
        found = self._pair(entity, attribute)
        if found is None:
            with self._database.translating_errors():
                attribute_id(self._database.connection, attribute)  # Only an unknown attribute is an error.
        # Making a rule takes far longer than a lookup, so each is kept until the next vote or fit.
        rule = self._rules.get((found and found[0], repr(options)))
        if rule is None:
            with self._database.reading() as connection:
                rule, found = current_rule(connection, options), read_pair(connection, entity, attribute) or found
            if len(self._rules) >= MAX_CACHED_RULES:
                self._rules.clear()
            self._rules[found and found[0], repr(options)] = rule
        if found is None:
            return PairCall(entity, attribute, "unknown", 0.5, 0.5, "the knowledge base has no such entity")
        judged = rule.judge(found[1])
        reason = "" if judged.called else rule.why_unknown(found[1])
        return PairCall(entity, attribute, VERDICTS[judged.verdict], judged.yes_rate, float(judged.confidence), reason)

    def query(self, attribute: str, *, verdict: str = "yes", **options: Unpack[RuleOptions]) -> list[PairCall]:
        """Return the calls on the entities that have an attribute, surest first.

        Args:
            attribute: The attribute.
            verdict: Which calls to return: "yes", "no", "unknown" or "all".
            **options: The rule; see the class.
        """
        if verdict not in (*VERDICTS, "all"):
            raise QueryError(unknown("verdict", verdict, [*VERDICTS, "all"]))
        with self._database.reading() as connection:
            return calls.find(current_rule(connection, options), read_blocks(connection, attribute), verdict)

    def export(self, path: PathLike, *, map: OrderedMap = map, **options: Unpack[RuleOptions]) -> dict[str, int]:
        """Write the call on every entity and attribute as CSV.

        Args:
            path: The file to write or replace.
            map: Scores the blocks of pairs, as the built-in `map` does. Pass another to score them in parallel.
            **options: The rule; see the class.

        Returns:
            The number of calls with each verdict.
        """
        check_writable(path, self._database.path)
        with self._database.reading() as connection:
            return calls.export(current_rule(connection, options), read_blocks(connection), path, map)

    def next(
        self, count: int = 20, *, attribute: str | None = None, **options: Unpack[RuleOptions]
    ) -> list[SuggestedVote]:
        """Return the unknown pairs that one more vote is most likely to settle, best first.

        Args:
            count: The most pairs to return.
            attribute: Consider only this attribute.
            **options: The rule; see the class.
        """
        if count < 1:
            raise QueryError(f"count must be at least 1, not {count}")
        with self._database.reading() as connection:
            rule, blocks = current_rule(connection, options), read_blocks(connection, attribute)
            best_of_each = (pair for block in blocks for pair in calls.suggest_votes(rule, block, count))
            return heapq.nlargest(count, best_of_each, key=lambda pair: pair.chance)

    def refusals(self, **options: Unpack[RuleOptions]) -> dict[str, str]:
        """Return, for each class whose precision in `options` the votes cannot back, the reason."""
        with self._database.reading() as connection:
            rule = current_rule(connection, options)
        return rule.refusals if isinstance(rule, PrecisionRule) else {}

    def evaluate(self, gold: TableSource | None = None, **options: Unpack[RuleOptions]) -> "KBEvaluation":
        """Check the fit on held-out votes and, given gold labels, score each rule.

        Args:
            gold: A file or DataFrame of `entity,attribute,label`.
            **options: The rule to check; see the class.

        Returns:
            The state of the promise, the priors' calibration, and each rule's precision and recall.
        """
        from .evaluation import evaluate

        with self._database.reading() as connection:
            return evaluate(connection, gold, options)

    def _pair(self, entity: str, attribute: str) -> tuple[object, Belief] | None:
        with self._database.translating_errors():
            return read_pair(self._database.connection, entity, attribute)
