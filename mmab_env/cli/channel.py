"""`mmab channel`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from mmab_env.cli import options
from mmab_env.cli.channel_link import run_link
from mmab_env.cli.channel_options import MEANS_HELP, Assumed, Bits, Input, parse_list, parse_optional_list
from mmab_env.cli.channel_quantities import Query, compute_quantities
from mmab_env.cli.display import print_json, print_table, print_to_stderr
from mmab_env.support.validation import InputError, validate_integer

MAX_BITS = 10**6

channel = Typer()
channel.command("link")(run_link)


@channel.callback(invoke_without_command=True)
def show_theory(
    context: Context,
    means: Annotated[str | None, Option(help=MEANS_HELP)] = None,
    players: Annotated[int, Option(help="J. All players use the same input.")] = 2,
    rho: Annotated[float, Option(help="Gallager's parameter, from 0 to 1.")] = 1.0,
    p: Input = None,
    receiver: Annotated[str | None, Option(help="The receiver's input, if it is not --p.")] = None,
    assumed: Assumed = None,
    estimate: Annotated[
        list[str] | None, Option(help="A player's private estimate of the means. Give it twice, once for each player.")
    ] = None,
    samples: Annotated[
        str | None, Option(help="Compare input rules for private estimates from this many samples of each arm.")
    ] = None,
    weight: Annotated[float | None, Option(help="Find unequal inputs, with this weight on player 0.")] = None,
    rate: Annotated[float | None, Option(help="Show the error exponents at this rate, in nats per round.")] = None,
    bits: Bits = 16,
    error: Annotated[float, Option(help="The probability of a wrong message.")] = 1e-6,
    length: Annotated[int | None, Option(help="Show Gallager's bound for this many rounds.")] = None,
    figure: Annotated[
        Path | None, Option(help="Plot the capacity region, exponents, team rates and input rules: PNG, PDF or SVG.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Collisions as a channel: bounds on capacity, error exponents, best inputs and lower bounds on regret."""
    if context.invoked_subcommand:
        for parameter in context.command.params:
            if context.params[str(parameter.name)] not in (parameter.default, (), []):
                raise InputError(f"put {parameter.opts[0]} after {context.invoked_subcommand}")
        return
    if means is None:
        raise InputError("--means is required, as in --means 0.9,0.6,0.3; see mmab channel --help")
    query = Query(
        means=parse_list("--means", means),
        n_players=players,
        assumed=parse_optional_list("--assumed", assumed),
        p=parse_optional_list("--p", p),
        receiver=parse_optional_list("--receiver", receiver),
        estimates=[parse_list("--estimate", text) for text in estimate] if estimate else None,
        n_samples=None if samples is None else options.parse_integer("--samples", samples),
        rho=rho,
        weight=weight,
        rate=rate,
        bits=validate_integer("--bits", bits, 1, MAX_BITS),
        error=error,
        length=length,
    )
    if receiver and not p:
        raise InputError(f"--receiver {receiver} requires --p; --weight finds both inputs")
    if estimate and len(estimate) != 2:
        raise InputError(f"--estimate must be given twice, once for each player, not {len(estimate)} time(s)")
    for option, value in {"--weight": weight, "--estimate": estimate or None, "--samples": samples}.items():
        if value is not None and (players != 2 or assumed):
            raise InputError(f"{option} requires --players 2 and no --assumed, not {players} and {assumed}")
    if figure:
        if len(query.means) < 2:
            raise InputError(f"--figure requires at least two arms, not --means {means}")
        figure = options.validate_figure_path("--figure", figure)

    quantities = list(compute_quantities(query))
    if as_json:
        print_json({"settings": query._asdict(), **{quantity.key: quantity.to_json() for quantity in quantities}})
    else:
        title = f"K={len(query.means)}, J={players}, rho={rho:g}, {bits}-bit messages, error {error:g}; rates in nats"
        print_table(title, ("quantity", "value", "details"), [quantity.to_row() for quantity in quantities], [1])
    if figure:
        from mmab_env.reporting.channel_plot import make_channel_figure

        title = f"Means {means}" if len(query.means) <= 10 else f"{len(query.means)} arms"
        make_channel_figure(query.means, players, title).savefig(figure)
        print_to_stderr(f"Saved {figure}")
