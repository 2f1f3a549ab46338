"""`mmab bench`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mmab_env.cli import options
from mmab_env.cli.display import print_to_stderr, show_progress_bar
from mmab_env.cli.report import print_summary, save_report
from mmab_env.reporting.formatting import format_count
from mmab_env.support.validation import InputError

if TYPE_CHECKING:
    from mmab_env.bench.scheduler import Progress

SUITE_HELP = (
    "quick, standard, huang, short, hard, scaling, ad-hoc, dynamic, heterogeneous, nonstationary, or the path of a "
    "TOML file."
)
AGENT_HELP = (
    "Add an agent, written as for `mmab run`. A glob such as 'runs/*.zip', or 'a.zip; b.zip', is one method with "
    "several training seeds. Append ' as LABEL' to name it. Repeatable."
)
CROSS_PLAY_HELP = "Also play each agent as one player among copies of each other agent."
REPLACE_HELP = "Recompute stored results whose settings or agents have changed."
SUITE_DEFAULT = "the suite's"
LOG_INTERVAL_SECONDS = 60
INTERRUPTED_EXIT_STATUS = 130


def bench(
    suite: Annotated[str, Argument(help=SUITE_HELP, show_default=False)],
    out: Annotated[Path, Option(help="The results directory. Its stored runs are reused.", show_default=False)],
    agent: Annotated[list[str] | None, Option("--agent", "-a", help=AGENT_HELP, show_default=False)] = None,
    only: Annotated[bool, Option("--only", help="Play only the agents given with --agent.")] = False,
    runs: Annotated[str | None, Option(help="Runs for each agent and game.", show_default=SUITE_DEFAULT)] = None,
    seed: Annotated[int | None, Option(help="Determines every game.", show_default=SUITE_DEFAULT)] = None,
    cross_play: Annotated[bool | None, Option(help=CROSS_PLAY_HELP, show_default=SUITE_DEFAULT)] = None,
    replace: Annotated[bool, Option("--replace", help=REPLACE_HELP)] = False,
    workers: options.Workers = -1,
    scheduler: Annotated[str | None, Option(help="Run on the Dask scheduler at this address.")] = None,
    report: Annotated[bool, Option("--report", help="Also write the report, as `mmab report` does.")] = False,
    as_json: options.Json = False,
) -> None:
    """Play a suite of games with many agents, and store every run. Run it again to resume or extend it."""
    from mmab_env.bench.executors import dask_executor
    from mmab_env.bench.runner import AgentsFailed, run_suite

    if only and not agent:
        raise InputError("--only needs at least one --agent")
    run_count = None if runs is None else options.parse_integer("--runs", runs)
    teams = [options.parse_agent_entry(text) for text in agent or ()]
    exit_status = 0
    try:
        with dask_executor(scheduler) if scheduler else nullcontext() as executor, _show_progress() as progress:
            results = run_suite(
                suite, out, agents=teams, only=only, runs=run_count, seed=seed, cross_play=cross_play,
                replace=replace, workers=workers, executor=executor, progress=progress,
            )  # fmt: skip
    except AgentsFailed as error:
        results, exit_status = error.results, 1
        tracebacks = {entry.agent: entry.failure["traceback"] for entry in results.entries if entry.failure}
        print_to_stderr("\n".join(dict.fromkeys(tracebacks.values())))
    except KeyboardInterrupt:
        print_to_stderr("Interrupted. The finished runs are stored, and the same command resumes.")
        raise Exit(INTERRUPTED_EXIT_STATUS) from None

    print_summary(results, None, as_json)
    played = format_count(results.played_run_count, "run")
    print_to_stderr(f"Played {played}. {out} holds {results.run_count:,}, also listed in {out / 'results.csv'}.")
    if report and results.run_count:
        save_report(results, None, None)
    if exit_status:
        raise Exit(exit_status)


@contextmanager
def _show_progress() -> Iterator[Callable[[Progress], None]]:
    """Show a bar on a terminal, and otherwise log a line at intervals. Verification has a bar of its own."""
    previous: Progress | None = None
    last_log_time = time.monotonic()
    stack = ExitStack()
    advance = stack.enter_context(show_progress_bar(1))

    def update(progress: Progress) -> None:
        nonlocal previous, last_log_time, advance
        if previous and (progress.is_replay != previous.is_replay or progress.fraction < previous.fraction):
            stack.close()
            advance, previous = stack.enter_context(show_progress_bar(1)), None
        label = (
            "verifying " * progress.is_replay + f"{progress.finished_run_count:,} of {progress.total_run_count:,} runs"
        )
        advance(progress.fraction - (previous.fraction if previous else 0), label)
        previous = progress
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS and not sys.stderr.isatty():
            print_to_stderr(f"{label}, about {progress.fraction:.0%} of the computing time")
            last_log_time = time.monotonic()

    with stack:
        yield update
