"""The argument `progress` of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mmab_env.support.validation import make_argument_error


@contextmanager
def open_progress(
    progress: Callable[[float], Any] | bool | None, total: float, description: str
) -> Iterator[Callable[[float], Any]]:
    """Yield a function that takes each further amount of work: `progress` itself, or a bar's if it is True."""
    if callable(progress):
        yield progress
    elif progress is None or progress is False:
        yield lambda amount: None
    elif progress is True:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True)) as bar:
            yield partial(bar.advance, bar.add_task(escape(description), total=total))
    else:
        raise make_argument_error("progress", "True, False or a function", progress)
