"""`write_report`: the report of a results directory."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmab_env.bench.results import Results, load_results
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.report_writer import write_report_files
from mmab_env.support.progress import open_progress


def write_report(
    results: Results | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    reference: str | None = None,
    progress: Callable[[float], Any] | bool | None = None,
) -> Path:
    """Write an HTML page, figures (PNG and PDF) and tables (Markdown and LaTeX).

    Args:
        results: A results directory, or the `Results` of one.
        out: The output directory. By default `report` in the results directory.
        reference: The label that ratios refer to. By default the suite's, or else the best agent without sensing.
        progress: True for a progress bar, or a function that receives each figure's fraction of the work.

    Returns:
        The path of the page.

    Raises:
        InputError: If a file would be overwritten that no earlier report wrote, or that was edited since.

    Example:
        >>> import tempfile
        >>> from mmab_env.bench import run_suite, write_report
        >>> suite = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 100, "agents": ["random"], "runs": 3}
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     write_report(run_suite(suite, directory)).name
        'index.html'
    """
    loaded = results if isinstance(results, Results) else load_results(results)
    output_directory = loaded.directory / "report" if out is None else Path(out).expanduser()
    with open_progress(progress, 1, "report") as report_progress:
        return write_report_files(Rankings(loaded, reference), output_directory, report_progress)
