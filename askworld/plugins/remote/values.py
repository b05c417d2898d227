"""Turning what a service returned into scores."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from askworld.core.errors import PollError
from askworld.core.resource import Opinion, Scope, Score
from askworld.plugins.remote.secrets import Secrets

MAX_ROWS = 1000


class ScoreReader:
    """Reads numbers, truth values, numbers as text, and the texts in `values`, whatever their case."""

    def __init__(self, values: Mapping[str, float | None], secrets: Secrets, scope: Scope) -> None:
        known = {"true": 1.0, "false": 0.0, "": None, **values}
        self._values = {text.strip().casefold(): number for text, number in known.items()}
        self._secrets, self._scope = secrets, scope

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
            shown = self._secrets.excerpt(str(value))
            raise PollError(f"the score {shown!r} is neither a number nor listed in key 'values'") from None

    def score(self, value: object) -> Score:
        """A number, or an object of signals."""
        if isinstance(value, dict):
            return {signal: self.number(item) for signal, item in value.items()}
        return self.number(value)

    def document(self, found: object) -> Opinion:
        """The opinion in a piece of JSON: a score, or with scope `instance` an object with one for each predicate."""
        if self._scope == "predicate" or found is None:
            return self.score(found)
        if not isinstance(found, dict):
            raise PollError("with scope 'instance', key 'score' must lead to an object with a score for each predicate")
        return {predicate: self.score(value) for predicate, value in found.items()}

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Opinion:
        """The opinion in a query's result. One column is a score, and several are signals.

        With scope `instance`, the column `predicate` says what each row is about.
        """
        if len(set(columns)) < len(columns):
            raise PollError("two of the query's columns have the same name")
        if self._scope == "instance" and "predicate" not in columns:
            raise PollError("with scope 'instance', the query must return a column named 'predicate'")
        scores: dict[str, Score] = {}
        for count, row in enumerate(rows):
            if count == MAX_ROWS:
                raise PollError(f"the query returned more than {MAX_ROWS:,} rows", refused_request=True)
            cells = dict(zip(columns, row, strict=True))
            about = cells.pop("predicate") if self._scope == "instance" else ""
            if about is None:
                continue
            # A row with no score says that the fact is there.
            score = self.score(cells) if len(cells) > 1 else self.number(next(iter(cells.values()), 1.0))
            if scores.setdefault(str(about), score) != score:
                problem = "the query returned rows that disagree; use an aggregate, or ORDER BY with LIMIT 1"
                raise PollError(problem, refused_request=True)
        return scores if self._scope == "instance" else scores.get("")
