"""The knowledge base as its users see it."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from askworld.core.errors import DataError, QueryError, listed, unknown
from askworld.data.files import PathLike, check_writable
from askworld.data.tables import TableSource

from . import calls, history, names, voters
from .beliefs import Belief
from .calls import OrderedMap, PairCall
from .database import KBDatabase
from .history import Import
from .importing import ImportCounts
from .input_tables import read_texts
from .loading import (
    FitSummary,
    attribute_id,
    attribute_names,
    current_fit,
    current_rule,
    read_blocks,
    read_pair,
    read_shape,
)
from .overlap import Doubt
from .rules import VERDICTS, PrecisionRule, Rule, RuleOptions
from .settings import MAX_NAME, FitSettings
from .suggestions import SuggestedVote, suggest_votes
from .vote_table import read_votes
from .voters import Voter

if TYPE_CHECKING:
    from .evaluation import KBEvaluation

log = logging.getLogger("askworld")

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
        create: Make the file if it is not there. If an import is then refused, and nothing else is added, closing
            deletes it again.

    Raises:
        DataError: From any method, if the file is missing, damaged or closed, or lacks a fit that the rule needs.
        QueryError: From a method with `**options`, if they are not valid or the attribute is unknown.
    """

    def __init__(self, path: PathLike, *, create: bool = False) -> None:
        self._database = KBDatabase(path, create=create)
        self._rules: dict[tuple[object, str], Rule] = {}
        self._import_failed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, as the end of a `with` block does."""
        if self._import_failed:
            self._database.close_and_drop_if_unused()
        else:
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
        self,
        votes: TableSource | None = None,
        *,
        entities: TableSource | None = None,
        attribute: str | None = None,
        voter_column: str | None = None,
        overlap: bool = False,
        again: bool = False,
    ) -> ImportCounts:
        """Import votes, side text or both: all of it or none. Votes that were imported before are left out.

        Args:
            votes: A file or DataFrame of `entity,attribute,vote` rows, of `entity,attribute,yes,no` counts, or of
                crowd-kit's `task,worker,label`. It may have columns for the voter, the time and the vote's id.
            entities: A file or DataFrame of `entity,text`.
            attribute: What the votes are about, if the table has no such column. For tasks, "label" by default.
            voter_column: The column that names the voter, if its heading is not a usual one.
            overlap: The table overlaps earlier ones. Where no voter or id tells, a pair gets only the votes it lacks.
            again: The votes are all new, however they look. A voter still counts once on a pair.

        Returns:
            How many votes and names are new, and how many rows were left out.

        Raises:
            DataError: A table is malformed or over a limit, or it seems to overlap and `overlap` or `again` must say.
        """
        self._import_failed = True  # Until it has succeeded.
        if overlap and again:
            raise DataError("votes either overlap or count again; choose one")
        if attribute is not None:
            _check_names(attribute := attribute.strip())
        doubt: Doubt = "overlap" if overlap else "again" if again else "ask"
        table = None if votes is None else read_votes(votes, attribute, voter_column)
        texts = {} if entities is None else read_texts(entities)
        source = _path_of(entities if votes is None else votes) or "a DataFrame"
        with self._database.writing() as connection:
            known = read_shape(connection)[0]
            added = history.add_tables(connection, table, texts, source=source, path=_path_of(votes), doubt=doubt)
            _report_lookalikes(names.lookalikes(connection, since=known))
        self._import_failed = False
        if added.unordered:
            log.warning(
                f"note: voters changed {added.unordered:,} of the votes, and no time says which came last. The later"
                " row counts; if the table is newest first, add it again with a time column, or reversed with --again"
            )
        if table is not None and table.time_fault and added.superseded:
            log.warning(f"note: {table.time_fault}. Its votes were taken to be later than others without a time")
        return added

    def vote(self, entity: str, attribute: str, vote: bool | None, *, voter: str | None = None) -> None:
        """Record one vote, which counts in the very next answer.

        Args:
            entity: The entity, which may be new.
            attribute: The attribute, which may be new.
            vote: True for yes, False for no, or None to abstain.
            voter: Who voted. It replaces their earlier vote on the pair.

        Raises:
            DataError: The vote is anything else, or a name is blank or too long.
        """
        if vote not in (True, False, None):
            raise DataError(f"a vote is True, False or None, not {vote!r}")
        _check_names(entity, attribute, *([] if voter is None else [voter]))
        with self._database.writing() as connection:
            known = read_shape(connection)[0]
            said = None if vote is None else bool(vote)
            history.add_vote(connection, entity, attribute.strip(), names.voter_name(voter or ""), said)
            if read_shape(connection)[0] > known:
                _report_lookalikes(names.lookalikes(connection, since=known))

    def imports(self) -> list[Import]:
        """Return the imports, oldest first."""
        with self._database.reading() as connection:
            return history.list_imports(connection)

    def remove_import(self, number: int) -> int:
        """Undo an import: its votes, texts and names. What another import has too stays.

        If the fit learned from the import, it is dropped with it, and `fit` must run again.

        Args:
            number: The import's number, from `imports`.

        Returns:
            How many fewer votes the knowledge base holds.

        Raises:
            DataError: There is no such import.
        """
        with self._database.writing() as connection:
            return history.remove_import(connection, number)

    def voters(self) -> list[Voter]:
        """Return the voters, each with a weight and the evidence for it, the least trusted first."""
        with self._database.reading() as connection:
            return voters.list_voters(connection)

    def remove_voter(self, voter: str) -> int:
        """Stop counting a voter's votes, those of later imports included.

        If the fit learned from them, it is dropped, and `fit` must run again.

        Args:
            voter: The voter's name.

        Returns:
            How many votes they have.

        Raises:
            DataError: There is no such voter.
        """
        with self._database.writing() as connection:
            return voters.set_removed(connection, voter, True)

    def restore_voter(self, voter: str) -> int:
        """Undo `remove_voter`, with the same argument, result and error."""
        with self._database.writing() as connection:
            return voters.set_removed(connection, voter, False)

    def lookalikes(self) -> list[tuple[str, ...]]:
        """Return the groups of entities whose names differ only in spaces, invisible characters or Unicode form."""
        with self._database.reading() as connection:
            return names.lookalikes(connection)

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
        """Weigh the voters, learn every pair's prior, and measure what precision the votes back.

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
        _check_verdict(verdict)
        with self._database.reading() as connection:
            return calls.find(current_rule(connection, options), read_blocks(connection, attribute), verdict)

    def why_empty(self, attribute: str, *, verdict: str = "yes", **options: Unpack[RuleOptions]) -> str:
        """Return why `query` finds nothing with the same arguments, or a blank if it finds something."""
        _check_verdict(verdict)
        with self._database.reading() as connection:
            return calls.why_none(current_rule(connection, options), read_blocks(connection, attribute), verdict)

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
        """Return the unknown pairs that one more vote is most likely to settle, evenly over attributes, best first.

        Args:
            count: The most pairs to return.
            attribute: Consider only this attribute.
            **options: The rule; see the class.
        """
        if count < 1:
            raise QueryError(f"count must be at least 1, not {count}")
        with self._database.reading() as connection:
            return suggest_votes(current_rule(connection, options), read_blocks(connection, attribute), count)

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


def _check_names(*given: object) -> None:
    if not all(isinstance(name, str) and name.strip() and len(name) <= MAX_NAME for name in given):
        raise DataError(f"an entity, an attribute and a voter are each named by 1 to {MAX_NAME:,} characters of text")


def _check_verdict(verdict: str) -> None:
    if verdict not in (*VERDICTS, "all"):
        raise QueryError(unknown("verdict", verdict, [*VERDICTS, "all"]))


def _path_of(table: TableSource | None) -> str | None:
    return str(Path(table).resolve()) if isinstance(table, str | os.PathLike) else None


def _report_lookalikes(groups: list[tuple[str, ...]]) -> None:
    if groups:
        shown = listed((" and ".join(map(ascii, group)) for group in groups), most=5)
        log.warning(f"note: some entities look the same, but differ unseen, so their votes are kept apart: {shown}")
