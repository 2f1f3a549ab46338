"""Options that `mmab channel` and `mmab channel link` share, and their parsers."""

import re
from typing import Annotated

from typer import Option

from mmab_env.cli import options
from mmab_env.support.validation import InputError, make_argument_error

LIST_FORMS = "a list such as 0.5,0.3,0.2, or evenly spaced as FIRST:LAST:K"
MEANS_HELP = f"The arms' means: {LIST_FORMS}."

Input = Annotated[str | None, Option("--p", help="The sender's input, such as 0.5,0.3,0.2. By default, the best.")]
Assumed = Annotated[str | None, Option(help="Means from which all players build their input and decoder.")]
Bits = Annotated[int, Option(help="Bits in a message.")]


def parse_list(option: str, text: str) -> list[float]:
    """Parse one number for each arm."""
    # 0,1 is ambiguous as means. As a distribution it is not, since 0.1 would not sum to 1.
    if option in ("--p", "--receiver") and re.fullmatch(r"[01](,[01])*", text):
        return [float(item) for item in text.split(",")]
    try:
        values = options.parse_means(text)
    except InputError as error:
        raise InputError(str(error).replace("--means", option).replace(options.MEANS_FORMS, LIST_FORMS)) from None
    if callable(values):
        raise make_argument_error(option, LIST_FORMS, text)
    return values


def parse_optional_list(option: str, text: str | None) -> list[float] | None:
    return None if text is None else parse_list(option, text)
