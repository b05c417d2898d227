"""The shape of a request, and the OpenAPI document that is made from it."""

from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from askworld.core.answer import Answer

MAX_REQUEST_BYTES = 256 << 10

REFUSALS = {
    400: "The request makes no sense.",
    401: "The bearer token is missing or wrong.",
    403: "A web page sent it, and the server has no token.",
    408: "The body came too slowly.",
    413: f"The body is over {MAX_REQUEST_BYTES >> 10} KiB.",
    503: "Too many queries are running. Try again after Retry-After.",
}


# The names and docstrings of these three classes are published in the OpenAPI document.
class Ask(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A query and its budget. What is left out takes the server's default."""

    predicate: str
    instance: str
    fields: Annotated[dict[str, str | int | float | None] | None, Meta(description="Text about the instance.")] = None
    deadline: Annotated[float | str | None, Meta(description='Seconds, or text such as "200ms".')] = None
    max_spend: Annotated[float | None, Meta(description="Hard cap on the query's spend.")] = None
    mean_spend: Annotated[float | None, Meta(description="Average spend to aim for.")] = None
    concurrency: Annotated[int | None, Meta(description="Most polls in flight.")] = None
    precision: Annotated[float | dict[str, float] | None, Meta(description="Say unknown unless this sure.")] = None
    base_rate: Annotated[float | None, Meta(description="Share of queries that are true.")] = None
    stream: Annotated[str | None, Meta(description="Names traffic whose base rate is its own.")] = None

    def budget(self) -> dict[str, Any]:
        """The budget options that it sets."""
        return {name: value for name in self.__struct_fields__[3:] if (value := getattr(self, name)) is not None}


class Refusal(msgspec.Struct):
    """Why a request got no answer."""

    error: str


class Health(msgspec.Struct, omit_defaults=True):
    """The server is up. It plans around the resources that are `failing`, or `changed` since recording."""

    status: str
    failing: list[str]
    changed: list[str] = []
    advice: str | None = None


def openapi(predicates: tuple[str, ...], *, needs_token: bool) -> dict[str, Any]:
    """The OpenAPI document of a server that answers for these predicates."""
    (ask, answer, refusal, health), schemas = msgspec.json.schema_components(
        [Ask, Answer, Refusal, Health], ref_template="#/components/schemas/{name}"
    )
    schemas["Ask"]["properties"]["predicate"]["enum"] = predicates
    refusals = {str(status): _json(refusal, text) for status, text in REFUSALS.items()}
    metrics = {"description": "Prometheus metrics.", "content": {"text/plain": {"schema": {"type": "string"}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "AskWorld", "version": version("askworld")},
        "paths": {
            "/ask": {
                "post": {
                    "operationId": "ask",
                    "requestBody": _json(ask, "The query.") | {"required": True},
                    "responses": {"200": _json(answer, "The answer, by the deadline."), **refusals},
                }
            },
            "/healthz": {"get": {"operationId": "health", "security": [], "responses": {"200": _json(health, "Up.")}}},
            "/metrics": {"get": {"operationId": "metrics", "responses": {"200": metrics}}},
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if needs_token else [],
    }


def _json(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
