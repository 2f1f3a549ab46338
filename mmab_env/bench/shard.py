"""A shard is the stored form of a `Result`: consecutive runs of one entry."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mmab_env.game.settings import Settings
from mmab_env.simulation.result import Result
from mmab_env.support.array_types import IntArray, RecordArray

# The attributes of `Result` that are stored under their own names: for each run, and once for each shard.
RUN_FIELDS = (
    "curves", "collisions", "ended_optimal", "in_opening", "seat_rewards", "n_players", "means", "collision_curves",
)  # fmt: skip
TEAM_FIELDS = ("knows", "senses", "role")
# The attributes that are dicts, each with the prefix under which its items are stored.
DICT_FIELDS = {"regret_by_phase": "regret_", "regret_by_cause": "cause_"}
# Another order of summation changes only the last digits of the regret; another action changes far more.
RELATIVE_TOLERANCE = ABSOLUTE_TOLERANCE = 1e-10


class Shard(NamedTuple):
    """`records` has a row for each run. `about` has `TEAM_FIELDS`, the time taken and the library versions."""

    records: RecordArray
    checkpoints: IntArray
    about: dict[str, Any]

    @classmethod
    def from_result(cls, result: Result, provenance: dict[str, Any]) -> Self:
        columns = {"run": result.runs} | {name: getattr(result, name) for name in RUN_FIELDS}
        for name, prefix in DICT_FIELDS.items():
            columns |= {prefix + key: regret for key, regret in getattr(result, name).items()}
        dtype = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
        records = np.empty(len(result.runs), dtype)
        for name, column in columns.items():
            records[name] = column
        return cls(records, result.checkpoints, {name: getattr(result, name) for name in TEAM_FIELDS} | provenance)

    def describe_difference(self, replayed: Shard) -> str | None:
        """Describe how `replayed`, which holds some of this shard's runs, differs from it, or return None."""
        for name in TEAM_FIELDS:
            if list(self.about[name]) != list(replayed.about[name]):
                return f"{name} was {self.about[name]!r} and is now {replayed.about[name]!r}"
        if not np.array_equal(self.checkpoints, replayed.checkpoints):
            return "the checkpoints differ"
        stored = self.records[replayed.records["run"] - self.records["run"][0]]
        for name in stored.dtype.names or ():
            is_equal = np.isclose(stored[name], replayed.records[name], RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)
            if not is_equal.all():
                return f"run {stored['run'][np.nonzero(~is_equal)[0][0]]} now gives other values of {name}"
        return None


def merge_shards(shards: Sequence[Shard], team: str, settings: Settings, seed: int) -> Result:
    """Return the `Result` that `simulate` gives for the runs of `shards`.

    Shards of format version 1 lack `collision_curves` and `regret_by_cause`, which are then None.
    """
    about = shards[0].about
    names: list[Any] = [shard.records.dtype.names for shard in shards]
    columns = {name: np.concatenate([shard.records[name] for shard in shards]) for name in min(names, key=len)}
    fields: dict[str, Any] = {name: columns.get(name) for name in RUN_FIELDS}
    for name, prefix in DICT_FIELDS.items():
        fields[name] = {key.removeprefix(prefix): columns[key] for key in columns if key.startswith(prefix)} or None
    return Result(
        team=team,
        knows=tuple(about["knows"]),
        senses=tuple(about["senses"]),
        role=about["role"],
        settings=settings,
        seed=seed,
        checkpoints=shards[0].checkpoints,
        runs=columns["run"],
        **fields,
    )
