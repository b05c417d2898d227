"""Turning what a service returned into an opinion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from askworld.core.errors import PollError
from askworld.core.resource import Opinion, Scope, Score
from askworld.plugins.remote.proposals import ProposalReader, WithConfidence
from askworld.plugins.remote.secrets import Secrets

MAX_ROWS = 1000


class ScoreReader:
    """Reads numbers, truth values, numbers as text, and the texts in `values`, whatever their case.

    A result about a predicate that takes a value is left to `proposals`.
    """

    def __init__(
        self, values: Mapping[str, float | None], secrets: Secrets, scope: Scope, proposals: ProposalReader
    ) -> None:
        known = {"true": 1.0, "false": 0.0, "": None, **values}
        self._values = {text.strip().casefold(): number for text, number in known.items()}
        self._secrets, self._scope, self._proposals = secrets, scope, proposals

    def number(self, value: object) -> float | None:
        if value is None:
            return None
        if not isinstance(value, float | int | str | Decimal):
            raise PollError(f"a score must be a number, a truth value or text, not a {type(value).__name__}")
        if isinstance(value, str) and (text := value.strip().casefold()) in self._values:
            return self._values[text]
        try:
            return float(value)
        except (ValueError, OverflowError):
            hint = "for a value, declare the predicate's answers, or set categories = true"
            shown = self._secrets.excerpt(str(value))
            raise PollError(f"the score {shown!r} is neither a number nor listed in key 'values'; {hint}") from None

    def score(self, value: object, predicate: str) -> Score:
        """A number or an object of signals, or the values if the predicate takes them."""
        if (question := self._proposals.question(predicate)) is not None:
            return self._proposals.read(value, question)
        if isinstance(value, dict):
            return {signal: self.number(item) for signal, item in value.items()}
        return self.number(value)

    def document(self, found: object, predicate: str | None) -> Opinion:
        """The opinion in a piece of JSON: a score, or with scope `instance` an object with one for each predicate."""
        if self._scope == "predicate" or found is None:
            return self.score(found, predicate or "")
        if not isinstance(found, dict):
            raise PollError("with scope 'instance', key 'score' must lead to an object with a score for each predicate")
        return {about: self.score(value, about) for about, value in found.items()}

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], predicate: str | None) -> Opinion:
        """The opinion in a query's result. One column is a score, and several are signals. Each row may give a value.

        With scope `instance`, the column `predicate` says what each row is about, or each column is a predicate.
        """
        if len(set(columns)) < len(columns):
            raise PollError("two of the query's columns have the same name")
        scores: dict[str, Score] = {}
        values: defaultdict[str, list[WithConfidence]] = defaultdict(list)
        for about, cells in self._results(columns, rows, predicate):
            if self._proposals.question(about) is not None:
                values[about].append(_value_in(cells))
                continue
            # A row with no score says that the fact is there.
            score = self.score(cells, about) if len(cells) > 1 else self.number(next(iter(cells.values()), 1.0))
            if scores.setdefault(about, score) != score:
                problem = "the query returned rows that disagree; use an aggregate, or ORDER BY with LIMIT 1"
                raise PollError(problem, refused_request=True)
        scores |= {about: self.score(found, about) for about, found in values.items()}
        return scores if self._scope == "instance" else scores.get(predicate or "")

    def _results(
        self, columns: Sequence[str], rows: Iterable[Sequence[object]], predicate: str | None
    ) -> Iterator[tuple[str, dict[str, object]]]:
        """Each predicate that a row is about, with its cells."""
        is_wide = self._scope == "instance" and "predicate" not in columns
        if is_wide and not any(map(self._proposals.question, columns)):
            raise PollError(
                "with scope 'instance', the query must return a column named 'predicate',"
                " or one named as a predicate that takes a value"
            )
        for count, row in enumerate(rows):
            if count == MAX_ROWS:
                raise PollError(f"the query returned more than {MAX_ROWS:,} rows", refused_request=True)
            cells = dict(zip(columns, row, strict=True))
            if is_wide:
                yield from ((about, {"value": cell}) for about, cell in cells.items())
            elif (about := cells.pop("predicate") if self._scope == "instance" else predicate or "") is not None:
                yield str(about), cells


def _value_in(cells: Mapping[str, object]) -> WithConfidence:
    others = [name for name in cells if name != "confidence"]
    if len(others) != 1:
        raise PollError("for a value, the query must return one column, and may add one named 'confidence'")
    return WithConfidence(cells[others[0]], cells.get("confidence"))
