# lazy-loader reads this file at import time, and accepts only relative imports.
# ruff: noqa: TID252
from .executors import dask_executor as dask_executor
from .report import write_report as write_report
from .results import Entry as Entry
from .results import Results as Results
from .results import load_results as load_results
from .runner import AgentsFailed as AgentsFailed
from .runner import run_suite as run_suite
from .scheduler import Progress as Progress
