"""Tables, JSON and progress bars. Results go to standard output, and diagnostics to standard error."""

import json
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

# Wide enough that no row wraps when the output is a file or a pipe.
REDIRECTED_OUTPUT_WIDTH = 1000


def _make_console(stderr: bool = False) -> Console:
    # Agent names are user input, so they must not be parsed as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_to_stderr(message: str) -> None:
    _make_console(stderr=True).print(message, soft_wrap=True)


def print_exception(error: BaseException) -> None:
    """Print the traceback, the message and the notes of `error` to standard error."""
    print_to_stderr("".join(traceback.format_exception(error)).rstrip())


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> None:
    """Print a table. `numeric` lists the indices of the right-aligned columns."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, column in enumerate(columns):
        table.add_column(column, justify="right" if index in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = _make_console()
    if not console.is_terminal:
        console.width = REDIRECTED_OUTPUT_WIDTH
    console.print(title, soft_wrap=True)
    console.print(table)


@contextmanager
def show_progress_bar(total: float) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount, label)`. The bar is displayed only on a terminal."""
    console = _make_console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("starting", total=total)
        yield lambda amount, label=None: progress.update(task, advance=amount, description=label)
