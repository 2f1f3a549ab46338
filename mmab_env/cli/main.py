"""The entry point of `mmab`, and the parsing and error handling that all commands share."""

import atexit
import gc
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

from typer import Abort, Exit, Option, Typer
from typer.core import TyperGroup

import mmab_env
from mmab_env.cli.agents import list_agents
from mmab_env.cli.bench import bench
from mmab_env.cli.channel import channel
from mmab_env.cli.display import print_exception, print_to_stderr
from mmab_env.cli.options import parse_integer
from mmab_env.cli.report import report
from mmab_env.cli.run import compare_agents
from mmab_env.cli.trace import draw_game
from mmab_env.support.validation import InputError

GC_THRESHOLD = 100_000


class RootCommand(TyperGroup):
    """Replaces Typer's defaults, for all subcommands, where they misread input or hide an error."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        for command in walk_commands(self):
            for parameter in command.params:
                parameter.process_value = partial(_preprocess_value, parameter, parameter.process_value)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, Abort) as error:  # Typer would print only "Aborted."
            print_exception(error)
            raise Exit(1) from error


def walk_commands(command: Any) -> Iterator[Any]:
    """Yield `command` and its subcommands at every depth."""
    yield command
    for subcommand in getattr(command, "commands", {}).values():
        yield from walk_commands(subcommand)


def _preprocess_value(parameter: Any, process_value: Callable[[Any, Any], Any], context: Any, value: Any) -> Any:
    """Typer reads the integer 1.000 as 1, and the shell does not expand `~` in `--option=~/path`."""

    def convert(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        if parameter.type_descriptor.item_type is int:
            return parse_integer(parameter.opts[0], item, -math.inf)
        return os.path.expanduser(item)

    return process_value(context, list(map(convert, value)) if isinstance(value, list) else convert(value))


def _print_version(requested: bool) -> None:
    if requested:
        print(f"mmab-env {mmab_env.__version__}")
        raise Exit


app = Typer(cls=RootCommand, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("run")(compare_agents)
app.command("bench")(bench)
app.command("report")(report)
app.command("agents")(list_agents)
app.command("trace")(draw_game)
app.add_typer(channel, name="channel")


@app.callback()
def declare_root_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """The multi-player bandit without collision sensing."""


def main() -> None:
    # Appended, so that `module:attribute` finds the user's files but they cannot shadow an installed package.
    sys.path.append(os.getcwd())
    # Importing numba allocates many long-lived objects. Scanning them at start and exit slows a short run by a third.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    # Labels and tables need not fit the locale's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="mmab")
    except (InputError, OSError) as error:
        print_to_stderr(f"Error: {error}")
        sys.exit(2)
