# lazy-loader reads this file at import time, and accepts only relative imports.
# ruff: noqa: TID252
from .regret_plot import plot_collisions as plot_collisions
from .regret_plot import plot_regret as plot_regret
from .statistics import compute_mean_interval as compute_mean_interval
from .trace_plot import plot_trace as plot_trace
