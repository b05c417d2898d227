"""The `askworld` command. Subcommands import what they need when they run, which keeps `--help` and `ask` quick."""

import logging
import os
import sys
from collections.abc import Sequence

import click

from askworld.cli import plugins, votes
from askworld.cli.answering import ask, batch, evaluate, serve
from askworld.cli.matching import match
from askworld.cli.preparing import demo, init, record, train
from askworld.core.errors import AskWorldError


class OrderedGroup(click.Group):
    """Lists its commands in the order of their use, where click would sort them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=OrderedGroup,
    commands=[demo, init, match, record, train, ask, batch, evaluate, serve, plugins.command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="askworld")
def askworld() -> None:
    """Answer questions from slow, priced, unreliable sources, within a deadline and a budget."""


askworld.add_command(votes.command, "votes")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gets one line on standard error and a non-zero exit."""
    logging.basicConfig(format="%(message)s")
    try:
        status = int(askworld.main(arguments, prog_name="askworld", standalone_mode=False) or 0)
        print(end="", flush=True)  # so that a full disk shows here, and not while Python exits
        return status
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("stopped", 130)
    except AskWorldError as error:
        return _fail(str(error), 1)
    except OSError as error:
        _drop_unwritable_output()
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
    except MemoryError:
        pass  # the message needs the memory that leaving this block frees
    return _fail("out of memory: the input is too large for this machine", 1)


def _drop_unwritable_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> int:
    print("error:", *message.splitlines(), file=sys.stderr)
    return status
