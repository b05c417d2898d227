"""The resource kind `yesrate`."""

from dataclasses import dataclass
from pathlib import Path

from askworld.core.errors import ConfigError, DataError
from askworld.core.resource import Opinion, Request, Resource, Source

from .kb import YesRateKB


@dataclass
class YesRate(Source):
    """Scores with a pair's posterior yes rate. The instance is the entity, and the predicate the attribute."""

    path: Path

    async def start(self, resource: Resource) -> None:
        try:
            self._kb = YesRateKB(self.path)
            fit, attributes = self._kb.last_fit, self._kb.attributes
        except DataError as error:
            raise ConfigError(str(error)) from None
        if fit is None:
            self._kb.close()
            raise ConfigError(f"{self.path} has no priors yet; run `askworld votes fit` on it")
        self._attributes = [attribute for attribute in attributes if resource.serves(attribute)]

    async def stop(self) -> None:
        self._kb.close()

    async def poll(self, request: Request) -> Opinion:
        # A lookup never waits for a writer, and takes less time than handing it to a thread would.
        if request.predicate is not None:
            return self._score(request.instance, request.predicate)
        return {attribute: self._score(request.instance, attribute) for attribute in self._attributes}

    def reads(self) -> list[str]:
        return ["instance"]

    def scoring_settings(self) -> object:
        # More votes and new fits sharpen the score, but it goes on meaning the same.
        return {"kind": "yesrate", "score": "posterior mean"}

    def _score(self, entity: str, attribute: str) -> float | None:
        belief = self._kb.belief(entity, attribute)
        return belief.yes_rate if belief is not None and (belief.fitted or belief.votes) else None
