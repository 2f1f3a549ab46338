"""A team spec: the agent spec of each player."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmab_env.agents.agent_spec import ROLES, AgentSpec, AgentSpecLike, Interface
from mmab_env.agents.population import Population
from mmab_env.agents.prior_knowledge import PlayerContext
from mmab_env.draws import derive_key, uniform
from mmab_env.engine.player_state import EXTERNAL
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.game_setup import POPULATION_STREAM
from mmab_env.game.settings import Settings
from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import InputError

type TeamLike = AgentSpecLike | Population | Sequence[AgentSpecLike | Population | None]


class SpecDistribution(NamedTuple):
    label: str
    spec_indices: list[int]
    cumulative_probabilities: FloatArray


class TeamSpec:
    """A team validated against `settings`: one agent for all players, or a list with one for each.

    The caller controls a player listed as None. A game with fewer than `max_players` uses the first entries.

    Attributes:
        entries: The user's value for each player.
        groups: For each distinct spec, the players that it may control.
    """

    def __init__(self, team: TeamLike, settings: Settings) -> None:
        self.settings = settings
        self.entries = expand_team(team, settings.max_players)
        self.groups: dict[AgentSpec, list[int]] = {}
        self._specs: list[AgentSpec] = []
        spec_indices: dict[object, int] = {}
        distributions: dict[object, SpecDistribution] = {}
        self._distributions: dict[int, SpecDistribution] = {}
        for player, entry in enumerate(self.entries):
            if entry is None:
                continue
            if _get_identity(entry) not in distributions:
                distributions[_get_identity(entry)] = self._make_distribution(entry, spec_indices)
            self._distributions[player] = distribution = distributions[_get_identity(entry)]
            for index in dict.fromkeys(distribution.spec_indices):
                self.groups.setdefault(self._specs[index], []).append(player)
        for spec, players in self.groups.items():
            if spec.centralized and players[-1] - players[0] >= len(players):
                raise InputError(f"{spec.label} is centralised, so its players must be adjacent, not {players}")
        self._fixed_assignment = np.full(settings.max_players, EXTERNAL)
        self._fixed_assignment[list(self._distributions)] = [d.spec_indices[0] for d in self._distributions.values()]
        self._drawn_players = [player for player, each in self._distributions.items() if len(each.spec_indices) > 1]

    def _make_distribution(self, entry: Any, spec_indices: dict[object, int]) -> SpecDistribution:
        is_population = isinstance(entry, Population)
        agents, probabilities = (entry.agents, entry.probabilities) if is_population else ([entry], [1.0])
        for agent in agents:
            if _get_identity(agent) not in spec_indices:
                spec_indices[_get_identity(agent)] = len(self._specs)
                self._specs.append(AgentSpec(agent))
                self._specs[-1].configure(self.settings)
        indices = [spec_indices[_get_identity(agent)] for agent in agents]
        specs = [self._specs[index] for index in indices]
        if not is_population:
            return SpecDistribution(specs[0].label, indices, np.ones(1))
        for spec in specs:
            if spec.centralized:
                raise InputError(f"{spec.label} is centralised, so a Population cannot draw it for single players")
        members = ", ".join(f"{weight:.3g} {spec.label}" for weight, spec in zip(probabilities, specs, strict=True))
        return SpecDistribution(f"Population({members})", indices, np.cumsum(probabilities))

    def draw_assignment(self, games: GameBatch, game_index: int) -> IntArray:
        """Return each player's index into `groups` for one game, or EXTERNAL. The result must not be modified."""
        if not self._drawn_players:
            return self._fixed_assignment
        assignment, key = self._fixed_assignment.copy(), derive_key(games.keys[game_index], POPULATION_STREAM)
        for player in self._drawn_players:
            _, spec_indices, cumulative_probabilities = self._distributions[player]
            draw = uniform(key, games.player_ids[game_index, player])
            assignment[player] = spec_indices[np.searchsorted(cumulative_probabilities[:-1], draw)]
        return assignment

    def require_complete(self) -> None:
        if len(self._distributions) < len(self.entries):
            missing = [player for player, entry in enumerate(self.entries) if entry is None]
            raise InputError(f"the team must name an agent for every player, but has None for players {missing}")

    def build_sample_agents(self) -> None:
        """Build one agent of each spec for each possible J, so that an unsupported game raises `InputError` now."""
        games = GameBatch(self.settings, 1)
        games.set_seed(0)
        for n_players in self.settings.player_counts:
            games.start_runs(0, n_players=n_players)
            for spec, players in self.groups.items():
                if players[0] < n_players:
                    spec.build(PlayerContext(games, 0, players[0], spec.get_layout(self.settings)))

    @property
    def label(self) -> str:
        counts = Counter(distribution.label for distribution in self._distributions.values())
        if len(counts) == 1:
            return next(iter(counts))
        return " + ".join(f"{count} x {label}" for label, count in counts.items())

    @property
    def knows(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item for spec in self.groups for item in spec.knows))

    @property
    def senses(self) -> tuple[str, ...]:
        return max((spec.senses for spec in self.groups), key=len)

    @property
    def role(self) -> str:
        return max((spec.role for spec in self.groups), key=ROLES.index)

    @property
    def has_batch_policy(self) -> bool:
        return any(spec.is_batch_policy for spec in self.groups)

    @property
    def is_compiled(self) -> bool:
        """Whether all agents are protocols, so that each game can be played on its own."""
        return all(spec.interface is Interface.PROTOCOL for spec in self.groups)


def expand_team(team: TeamLike, player_count: int, name: str = "the team") -> list[Any]:
    """Return one entry for each of `player_count` players."""
    if isinstance(team, TeamSpec):
        team = team.entries
    entries = list(team) if isinstance(team, list | tuple) else [team] * player_count
    if len(entries) != player_count:
        raise InputError(f"{name} must be one agent or a list of {player_count}, not a list of {len(entries)}")
    return entries


def _get_identity(agent: Any) -> object:
    return agent if isinstance(agent, str) else id(agent)
