"""Pools the training seeds of a method, which all play the same runs, into one result."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mmab_env.agents.agent_spec import ROLES
from mmab_env.reporting.result_types import EntryView
from mmab_env.simulation.result import Result


class PooledEntry(NamedTuple):
    """The entries of one method in one game, with one partner or none."""

    game: str
    agent: str
    partner: str | None
    result: Result
    is_complete: bool

    @property
    def training_seed_count(self) -> int:
        return count_training_seeds(self.result)

    @property
    def run_count(self) -> int:
        """The number of runs of each training seed."""
        return len(self.result.runs) // self.training_seed_count


def pool_entries(entries: Iterable[EntryView]) -> list[PooledEntry]:
    """Group `entries` by game, agent and partner. Groups without a run are left out."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.game, entry.agent, entry.partner].append(entry)
    pooled = []
    for key, group in groups.items():
        results = [entry.result for entry in group if entry.run_count]
        if results and len((result := pool_results(results)).runs):
            pooled.append(PooledEntry(*key, result, all(entry.is_complete for entry in group)))
    return pooled


def pool_results(results: Sequence[Result]) -> Result:
    """Concatenate the runs that all `results` have, one training seed after another."""
    if len(results) == 1:
        return results[0]
    runs = reduce(np.intersect1d, (result.runs for result in results))
    masks = [np.isin(result.runs, runs) for result in results]

    def concatenate_rows(values: list[Any]) -> Any:
        if any(value is None for value in values):
            return None
        if isinstance(values[0], dict):
            return {key: concatenate_rows([value[key] for value in values]) for key in values[0]}
        return np.concatenate([value[mask] for value, mask in zip(values, masks, strict=True)])

    return dataclasses.replace(
        results[0],
        knows=tuple(dict.fromkeys(item for result in results for item in result.knows)),
        senses=max((result.senses for result in results), key=len),
        role=max((result.role for result in results), key=ROLES.index),
        **{
            name: concatenate_rows([getattr(result, name) for result in results])
            for name, value in vars(results[0]).items()
            if isinstance(value, np.ndarray | dict) and name != "checkpoints"
        },
    )


def count_training_seeds(result: Result) -> int:
    """Return how many results `pool_results` concatenated."""
    return int(np.count_nonzero(result.runs == result.runs[0]))
