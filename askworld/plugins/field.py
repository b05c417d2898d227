"""The resource kind `field`: a column of the queries, as free evidence."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from askworld.core.errors import ConfigError
from askworld.core.question import NUMBER, Proposal
from askworld.core.resource import Opinion, Request, Resource, Score, Source
from askworld.data.cells import column_key
from askworld.data.labels import LABEL_COLUMNS
from askworld.plugins.remote.templates import value_of


@dataclass
class Field(Source):
    """Gives a field of the query, at once and for nothing. Text is a category, a number a score, a blank no opinion.

    Args:
        field: The field's name.
        about: The predicate that it speaks of; by default one named as the field. If that is a choice or an open
            value, the field proposes its value.
        categories: Numbers are categories too, as postcodes are.

    Raises:
        ConfigError: The field's name is blank, or is that of the labels.
    """

    field: str
    _: KW_ONLY
    about: str | None = None
    categories: bool = False

    def __post_init__(self) -> None:
        self._about = (self.about or self.field).strip()
        if not self.field.strip() or column_key(self.field) in LABEL_COLUMNS:
            raise ConfigError(f"key 'field' cannot be {self.field!r}, which no query has as a field")

    def defaults(self) -> Mapping[str, Any]:
        return {"seconds": 0.0, "price": 0.0, "scope": "instance", "predicates": [self._about]}

    async def start(self, resource: Resource) -> None:
        if list(resource.predicates or ()) != [self._about]:
            raise ConfigError("a field is evidence for every predicate; drop key 'predicates', or use key 'about'")
        self._is_value = self.categories or self._about in resource.questions

    async def poll(self, request: Request) -> Opinion:
        score = self._score(value_of(request, self.field).strip())
        return {self._about: score} if request.predicate is None else score

    def reads(self) -> list[str]:
        return [self.field]

    def scoring_settings(self) -> object:
        return {"field": self.field, "about": self._about, "categories": self.categories}

    def _score(self, text: str) -> Score:
        if not self._is_value and NUMBER.fullmatch(text.lower()):
            return float(text.replace(",", ""))
        return Proposal(text) if text else None
