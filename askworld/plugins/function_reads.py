"""Telling from a function's own text which parts of a request it reads."""

import ast
import inspect
import textwrap

SEES_EVERYTHING = {"locals", "vars", "eval", "exec", "_getframe", "currentframe"}

Definition = ast.FunctionDef | ast.AsyncFunctionDef


def definition_of(target: object) -> Definition | None:
    """The `def` of a function, if its text can be found."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(target))).body[0]  # type: ignore[arg-type]
    except (OSError, TypeError, SyntaxError):
        return None
    return definition if isinstance(definition, Definition) else None


def names_read(target: object, instance_parameter: str) -> set[str] | None:
    """The fields that a function looks up by a literal name, with "instance" if it uses that.

    None if it does anything else with `fields`, such as pass them on, or if a decorator may.
    """
    if hasattr(target, "__wrapped__") or (definition := definition_of(target)) is None:
        return None
    if definition.name != getattr(target, "__name__", None):  # a lambda on the first line of another function
        return None
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    used = [node.id for node in nodes if isinstance(node, ast.Name)]
    literals = [name for node in nodes if (name := _literal_lookup(node)) is not None]
    attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    if len(literals) != used.count("fields") or SEES_EVERYTHING.intersection(used + attributes):
        return None
    if {"instance", "predicate"}.intersection(literals):  # a field of that name cannot be told from the real one
        return None
    return {*literals, "instance"} if instance_parameter in used or definition.args.vararg else {*literals}


def _literal_lookup(node: ast.AST) -> str | None:
    match node:
        case (
            ast.Subscript(ast.Name("fields"), ast.Constant(str(name)))
            | ast.Call(ast.Attribute(ast.Name("fields"), "get"), [ast.Constant(str(name)), *_])
            | ast.Compare(ast.Constant(str(name)), [ast.In() | ast.NotIn()], [ast.Name("fields")])
        ):
            return name
    return None
