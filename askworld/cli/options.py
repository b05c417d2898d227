"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)

config_option = click.option(
    "-c", "--config", type=PATH, default="askworld.toml", show_default=True, help="The resources to poll."
)
total_spend_option = click.option("--total-spend", type=float, metavar="X", help="Hard cap on all spending together.")


def _precision(_context: click.Context, _option: click.Parameter, text: str | None) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" not in text:
            return float(text)
        return {side.strip(): float(value) for side, value in (part.split("=") for part in text.split(","))}
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither like 0.95 nor like yes=0.99,no=0.9") from None


precision_option = click.option(
    "--precision", metavar="P", callback=_precision, help="Say unknown unless this sure: 0.95, or yes=0.99,no=0.9."
)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


# These arrive as the keyword arguments of `Budget.of`.
budget_options = together(
    click.option("--deadline", default="30s", show_default=True, metavar="TIME", help="Such as 200ms, 2s or 0.2."),
    click.option("--max-spend", type=float, metavar="X", help="Hard cap on each query's spend."),
    click.option("--mean-spend", type=float, metavar="X", help="Average spend to aim for."),
    click.option("--concurrency", type=int, metavar="N", help="Most polls in flight for one query."),
    precision_option,
    click.option("--base-rate", type=float, metavar="R", help="Share of queries that are true, if you know it."),
    click.option("--stream", metavar="NAME", help="Follow this traffic's base rate apart from others'."),
)
