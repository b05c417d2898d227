"""Reading `askworld.toml`."""

import re
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from askworld.core.errors import AskWorldError, ConfigError, unknown
from askworld.core.question import RULES, Question, as_questions
from askworld.core.resource import COMMON_KEYS, Cost, Resource
from askworld.data.files import PathLike
from askworld.registry.discovery import registry
from askworld.registry.user_code import ConfigFunction

DEFAULT_CONFIG = "askworld.toml"
SECTIONS = ("resources", "predicates")
TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class CostTable(msgspec.Struct, forbid_unknown_fields=True):
    seconds: float
    price: float


class PredicateTable(msgspec.Struct, forbid_unknown_fields=True):
    answers: Any
    same: str = "text"


def read_config(path: PathLike = DEFAULT_CONFIG) -> list[Resource]:
    """Read the resources that a config declares.

    Args:
        path: The TOML file. Paths inside it are relative to its folder.

    Returns:
        The resources in the file's order, checked but not yet started. Their `questions` are the file's predicates.

    Raises:
        ConfigError: The file is missing or malformed, or a resource or predicate is declared wrongly.
    """
    path = Path(path)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise ConfigError(f"there is no config at {path}; `askworld init` writes one") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    if strays := [key for key in document if key not in SECTIONS]:
        raise ConfigError(f"{path}: {unknown('key', strays[0], SECTIONS)}")
    questions = _read_questions(document.get("predicates", {}), path)
    tables = document.get("resources")
    if not tables or not isinstance(tables, dict):
        raise ConfigError(f"{path} declares no resources; add a table such as [resources.my_source]")
    resources = []
    for name, table in tables.items():
        try:
            resources.append(_read_resource(name, table, path.resolve().parent, questions))
        except Exception as error:  # a bug in a plugin also gets the file's and the resource's name
            problem = _in_toml_terms(error).removeprefix(f"resource {name!r}: ")
            raise ConfigError(f"{path}: resource {name!r}: {problem}") from error
    return resources


def _read_questions(tables: Any, path: Path) -> dict[str, Question]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise ConfigError(f"{path}: declare each predicate as a table, [predicates.NAME], with the key 'answers'")
    questions = {}
    for name, table in tables.items():
        try:
            declared = _converted("", table, PredicateTable)
            if ":" in declared.same:
                questions[name] = Question(
                    declared.answers, ConfigFunction("same", declared.same, path.resolve().parent)
                )
            elif declared.same in RULES:
                questions[name] = Question(declared.answers, declared.same)
            else:
                raise ConfigError(f"key 'same': {unknown('rule', declared.same, [*RULES, 'module:function'])}")
        except ConfigError as error:
            raise ConfigError(f"{path}: predicate {name!r}: {error}") from None
    return as_questions(questions)


def _read_resource(name: str, table: Any, folder: Path, questions: Mapping[str, Question]) -> Resource:
    if not isinstance(table, dict):
        raise ConfigError(f"it must be a table, [resources.{name}]")
    if "kind" not in table:
        raise ConfigError("key 'kind' is missing; every resource declares its kind and seconds")
    types = typing.get_type_hints(Resource) | {"costs": dict[str, CostTable]}
    common = {key: _converted(key, table[key], types[key]) for key in COMMON_KEYS if key in table}
    common["costs"] = {about: Cost(cost.seconds, cost.price) for about, cost in common.get("costs", {}).items()}
    settings = {key: value for key, value in table.items() if key != "kind" and key not in COMMON_KEYS}
    source = registry().kinds[_converted("kind", table["kind"], str)].from_config(settings, folder)
    common = {key: value for key, value in source.defaults().items() if key in ("seconds", "scope")} | common
    if "seconds" not in common:
        raise ConfigError("key 'seconds' is missing; every resource declares its kind and seconds")
    resource = Resource(name, source, folder=folder, questions=questions, **common)
    if strays := [about for about in resource.costs if not resource.serves(about)]:
        raise ConfigError(f"key 'costs': {unknown('predicate', strays[0], resource.predicates or ())}")
    return resource


def _converted(key: str, value: object, expected: Any) -> Any:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise ConfigError(_in_toml_terms(error, key)) from None


def _in_toml_terms(error: Exception, key: str = "") -> str:
    """An error in the words of a TOML file, starting with the key at fault."""
    if not isinstance(error, msgspec.ValidationError):
        return str(error) if isinstance(error, AskWorldError | ValueError) else repr(error)
    problem, _, place = str(error).partition(" - at `$")
    key = (key + place.rstrip("`").replace("[...]", "")).lstrip(".")
    if field := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", problem):
        what = "is missing" if field[1] == "missing required" else "is unknown"
        return f"key {'.'.join(filter(None, [key, field[2]]))!r} {what}"
    if types := re.fullmatch(r"Expected `(.*)`, got `(.*)`", problem):
        wanted = " or ".join(TYPE_NAMES.get(name, name) for name in types[1].split(" | ") if name != "null")
        problem = f"expected {wanted}, not {TYPE_NAMES.get(types[2], types[2])}"
    return f"key {key!r}: {problem.replace('Invalid enum value', 'it cannot be')}" if key else problem
