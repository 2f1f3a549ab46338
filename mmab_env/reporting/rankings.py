"""Ranks agents by regret: the statistics behind every table and figure of a report."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mmab_env.reporting.result_types import ResultsView
from mmab_env.reporting.statistics import Ratio, compute_mean_interval, compute_paired_means, resample_training_seeds
from mmab_env.reporting.training_seeds import PooledEntry, pool_entries
from mmab_env.simulation.result import Result
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError

MAIN_GROUP = "Without collision sensing"
GROUP_BY_ROLE = {
    "decentralised": MAIN_GROUP,
    "sensing": "References that sense collisions",
    "centralised": "Centralised references",
    "oracle": "Centralised references",
}
GROUPS = list(dict.fromkeys(GROUP_BY_ROLE.values()))
UNDEFINED_RATIO = Ratio(math.nan, math.nan, math.nan)
# The geometric mean clamps each mean regret to this minimum. Otherwise one game without regret would dominate it.
REGRET_FLOOR = 1.0


@dataclass(frozen=True)
class GameSummary:
    """One agent in one game: its mean regret, the half-width of its 95% interval, and its ratio to the reference."""

    entry: PooledEntry
    mean: float
    margin: float
    ratio: Ratio

    @property
    def agent(self) -> str:
        return self.entry.agent

    @property
    def result(self) -> Result:
        return self.entry.result

    @property
    def group(self) -> str:
        return GROUP_BY_ROLE[self.result.role]


@dataclass(frozen=True)
class SuiteSummary:
    """One agent in all games. `ratio` is a geometric mean, defined if it completed every game of the reference."""

    agent: str
    group: str
    by_game: dict[str, GameSummary]
    ratio: Ratio


@dataclass(frozen=True)
class CrossPlayMatrix:
    """Rows are focal agents and columns partners. `reward` is the focal player's mean reward per round."""

    agents: list[str]
    regret: FloatArray
    reward: FloatArray


class Rankings:
    """`by_game` and `overall` are sorted by group, and then by ascending regret."""

    def __init__(self, results: ResultsView, reference: str | None = None) -> None:
        self.results = results
        entries = pool_entries(entry for entry in results.entries if entry.partner is None)
        if not entries:
            raise InputError(f"{results.directory} holds no finished run yet")
        self.reference = _select_reference(entries, reference, results.reference)
        entries_by_game: dict[str, dict[str, PooledEntry]] = defaultdict(dict)
        for entry in entries:
            entries_by_game[entry.game][entry.agent] = entry
        self._log_ratios: dict[str, list[FloatArray]] = defaultdict(list)
        self.by_game = {game: self._rank_game(by_agent) for game, by_agent in entries_by_game.items()}
        self.overall = self._rank_suite()

    def _rank_game(self, entries: dict[str, PooledEntry]) -> list[GameSummary]:
        ratios = self._compute_ratios(entries) if self.reference in entries else {}
        summaries = []
        for agent, entry in entries.items():
            interval = compute_mean_interval(entry.result.final_regret, training_seed_count=entry.training_seed_count)
            mean, margin = map(float, interval)
            summaries.append(GameSummary(entry, mean, margin, ratios.get(agent, UNDEFINED_RATIO)))
        return sorted(summaries, key=lambda row: (GROUPS.index(row.group), not row.entry.is_complete, row.mean))

    def _compute_ratios(self, entries: dict[str, PooledEntry]) -> dict[str, Ratio]:
        reference = entries[self.reference]
        reference_runs = reference.result.runs[: reference.run_count]
        regrets, seed_factors = np.full((reference.run_count, len(entries)), np.nan), []
        for column, (agent, entry) in enumerate(entries.items()):
            table = entry.result.final_regret.reshape(-1, entry.run_count)
            _, rows, indices = np.intersect1d(reference_runs, entry.result.runs, return_indices=True)
            regrets[rows, column] = table.mean(axis=0)[indices]
            seed_factors.append(resample_training_seeds(table.mean(axis=1), agent))
        reference_column = list(entries).index(self.reference)
        denominators, numerators = compute_paired_means(regrets[:, reference_column], regrets)
        denominators *= seed_factors[reference_column][:, None]
        numerators *= np.transpose(seed_factors)
        ratios = numerators / np.where(denominators > 0, denominators, np.nan)
        log_ratios = np.log(np.maximum(numerators, REGRET_FLOOR) / np.maximum(denominators, REGRET_FLOOR))
        for column, (agent, entry) in enumerate(entries.items()):
            if entry.is_complete:
                self._log_ratios[agent].append(log_ratios[:, column])
        return {agent: Ratio.from_resamples(ratios[:, column]) for column, agent in enumerate(entries)}

    def _rank_suite(self) -> list[SuiteSummary]:
        by_agent: dict[str, dict[str, GameSummary]] = defaultdict(dict)
        for game, rows in self.by_game.items():
            for row in rows:
                by_agent[row.agent][game] = row
        summaries = []
        for agent, by_game in by_agent.items():
            log_ratios, ratio = self._log_ratios[agent], UNDEFINED_RATIO
            if len(log_ratios) == len(by_agent[self.reference]):
                has_regret = agent == self.reference or any(row.mean for row in by_game.values())
                ratio = Ratio.from_resamples(np.exp(np.mean(log_ratios, axis=0)) * has_regret)
            summaries.append(SuiteSummary(agent, next(iter(by_game.values())).group, by_game, ratio))
        return sorted(summaries, key=lambda row: (GROUPS.index(row.group), np.nan_to_num(row.ratio.value, nan=np.inf)))

    def compute_cross_play(self, game: str) -> CrossPlayMatrix | None:
        pooled = pool_entries(entry for entry in self.results.entries if entry.game == game)
        entries = [entry for entry in pooled if entry.is_complete and entry.agent != entry.partner]
        # The suite's partners have a table of their own.
        excluded = {None, *(partner for split in self.results.partners.values() for partner in split)}
        pairs = [(entry.agent, entry.partner) for entry in entries if entry.partner not in excluded]
        paired_labels = {label for pair in pairs for label in pair}
        agents = [row.agent for row in self.by_game[game] if row.agent in paired_labels]
        regret, reward = np.full((2, len(agents), len(agents)), np.nan)
        for entry in entries:
            if entry.agent in agents and (partner := entry.partner or entry.agent) in agents:
                cell, result = (agents.index(entry.agent), agents.index(partner)), entry.result
                regret[cell] = result.final_regret.mean()
                reward[cell] = result.seat_rewards[:, 0].mean() / result.settings.horizon
        return CrossPlayMatrix(agents, regret, reward) if agents else None


def _select_reference(entries: list[PooledEntry], requested: str | None, suite_reference: str | None) -> str:
    """If neither names one, prefer more completed games, then the least privileged role, then less regret."""
    by_agent = defaultdict(list)
    for entry in entries:
        by_agent[entry.agent].append(entry)
    if requested is not None and requested not in by_agent:
        raise InputError(f"reference={requested!r} has no results; expected one of {', '.join(by_agent)}")
    if (reference := requested or suite_reference) in by_agent:
        return str(reference)
    return min(
        by_agent,
        key=lambda agent: (
            -sum(entry.is_complete for entry in by_agent[agent]),
            list(GROUP_BY_ROLE).index(by_agent[agent][0].result.role),
            sum(math.log1p(entry.result.final_regret.mean()) for entry in by_agent[agent]),
        ),
    )
