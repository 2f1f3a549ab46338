"""`mmab channel link`."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mmab_env.cli import options
from mmab_env.cli.channel_options import MEANS_HELP, Assumed, Bits, Input, parse_list, parse_optional_list
from mmab_env.cli.display import print_json, print_table, print_to_stderr, show_progress_bar
from mmab_env.reporting.formatting import format_number
from mmab_env.support.validation import InputError

if TYPE_CHECKING:
    from mmab_env.channel import LinkResult

CODE_HELP = (
    "repetition, flip, hamming, pulse-4, pulse-16, pulse, searched, random, searched-two-way or early-stop. "
    "Repeat to compare. By default, all that apply."
)
# The random code's decoding time doubles with each bit.
MAX_DEFAULT_RANDOM_BITS = 16
COLUMNS = "code", "errors", "95% interval", "bound", "rounds /bit", "random-coding limit", "regret /bit", "lower bound"


def run_link(
    means: Annotated[str, Option(help=MEANS_HELP, show_default=False)],
    code: Annotated[list[str] | None, Option("--code", "-c", help=CODE_HELP)] = None,
    players: Annotated[int, Option(help="J. Each player sends one message to all the others.")] = 2,
    bits: Bits = 8,
    error: Annotated[float | None, Option(help="The target error probability; 0.001 by default.")] = None,
    length: Annotated[int | None, Option(help="Rounds of the random code, instead of --error.")] = None,
    p: Input = None,
    assumed: Assumed = None,
    exchanges: Annotated[str | None, Option(help="Messages of each player; 10,000 by default, fewer if slow.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Exchange messages through the game, and compare errors, rounds and regret with their bounds."""
    from mmab_env.channel import TWO_WAY_CODES, link_experiment, two_way_code
    from mmab_env.channel.link import validate_exchange_count

    arm_means = parse_list("--means", means)
    requested = None if exchanges is None else options.parse_integer("--exchanges", exchanges)
    design: dict[str, Any] = {
        "length": length,
        "p": parse_optional_list("--p", p),
        "assumed": parse_optional_list("--assumed", assumed),
    }
    if not code and any(value is not None for value in design.values()):
        code = ["random"]

    # Every code is built and checked before any is run. One that the user did not name is skipped if it does not apply.
    experiments, skipped = [], {}
    default_names = [name for name in TWO_WAY_CODES if name != "random" or bits <= MAX_DEFAULT_RANDOM_BITS]
    for name in code or default_names:
        try:
            instance = two_way_code(name, bits, arm_means, error, n_players=players, **design)
            experiments.append((instance, validate_exchange_count(instance, requested)))
        except InputError as cause:
            if code:
                raise
            skipped[name] = cause
    if not experiments:
        raise skipped[TWO_WAY_CODES[0]]
    for name, reason in skipped.items():
        print_to_stderr(f"Skipped {name}: {reason}")

    results = []
    with show_progress_bar(len(experiments)) as advance:
        for instance, count in experiments:
            advance(0, instance.name)
            results.append(link_experiment(instance, arm_means, exchanges=count, seed=seed))
            advance(1)
    if as_json:
        # JSON has no infinity.
        rows = [{key: None if value == math.inf else value for key, value in asdict(row).items()} for row in results]
        print_json({"settings": {"means": arm_means, "n_players": players, **design}, "seed": seed, "results": rows})
    else:
        title = f"K={len(arm_means)}, J={players}: {bits} bits from each player, seed {seed}"
        print_table(title, COLUMNS, map(_format_row, results), range(1, len(COLUMNS)))


def _format_row(result: LinkResult) -> list[str]:
    per_bit = result.rounds_per_bit, result.capacity_rounds_per_bit, result.regret_per_bit, result.least_regret_per_bit
    return [
        result.code,
        f"{sum(result.errors):,}/{result.n_players * result.exchanges:,}",
        "{:.2g} to {:.2g}".format(*result.error_interval),
        f"{result.error_bound:.2g}",
        *map(format_number, per_bit),
    ]
