"""The contract that every agent must satisfy, as checks for its author's tests.

An agent may reject a game with an `InputError` while it is built. Once built, it must play to the end.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from mmab_env.agents.agent_spec import AgentSpec, AgentSpecLike, Interface
from mmab_env.agents.population import Population
from mmab_env.agents.team_spec import TeamLike, TeamSpec
from mmab_env.envs.parallel_env import MMABParallelEnv, parallel_env
from mmab_env.game.means import PiecewiseMeans, PlayerMeans
from mmab_env.game.schedules import PlayerSchedule, PoissonArrivals
from mmab_env.game.settings import GameKeywords, Settings
from mmab_env.simulation.arguments import SIMULATION_DEFAULTS
from mmab_env.simulation.simulate import simulate
from mmab_env.simulation.team_factory import make_team
from mmab_env.simulation.trace import trace
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError

__all__ = ["ContractError", "check_agent", "check_game"]

CHECK_DEFAULTS = SIMULATION_DEFAULTS | {"feedback": "full"}
BASE_GAME: dict[str, Any] = {"means": [0.9, 0.8, 0.6, 0.5], "n_players": 2, "horizon": 50_000}
REALISTIC_GAME = {"means": np.linspace(0.9, 0.1, 10).tolist(), "n_players": 5, "horizon": 100_000}
# Changes to BASE_GAME.
EDGE_CASES: dict[str, dict[str, Any]] = {
    "an ordinary game": {},
    "one player": {"n_players": 1},
    "one arm": {"means": [0.7]},
    "as many players as arms": {"means": [0.9, 0.6]},
    "more players than arms": {"means": [0.9, 0.6], "n_players": 4},
    "tied means": {"means": [0.6, 0.6, 0.6]},
    "means of 0 and 1": {"means": [1, 1, 0, 0]},
    "no rewards at all": {"means": [0, 0, 0]},
    "a single round": {"horizon": 1},
    "an early end": {"horizon": 137},
    "a hidden horizon": {"reveal_horizon": False},
    "an idle action": {"allow_idle": True},
    "ten arms and five players": REALISTIC_GAME,
}
MATRIX = PlayerMeans([[0.9, 0.3, 0.6, 0.1], [0.8, 0.7, 0.2, 0.4]])
SEGMENTS = PiecewiseMeans([(0, BASE_GAME["means"]), (200, [0.1, 0.9, 0.3, 0.7]), (20_000, MATRIX)])
VARIANT_CASES: dict[str, dict[str, Any]] = {
    "an ordinary game": {},
    "means for each player": {"means": MATRIX},
    "change points": {"means": PiecewiseMeans(SEGMENTS.segments[:2])},
    "arrivals and departures": {"n_players": PlayerSchedule([(3, 30_000), (100, 400)])},
    "random arrivals": {"n_players": PoissonArrivals(0.005, 300, 2)},
    "all variants at once": {"means": SEGMENTS, "n_players": PoissonArrivals(0.002, 5000, 2)},
}
# Each value is wrong for the game with WRONG_KNOWLEDGE_MEANS.
WRONG_KNOWLEDGE = {"mu_min": 1.0, "mu_j": 1.0, "gap": 1.0, "n_players": 3, "horizon": 2}
WRONG_KNOWLEDGE_MEANS = [0.9, 0.3, 0.25, 0.05]
CROSS_PLAY_PARTNERS = ("random", "rnd-selfish-klucb", "ec-sic", "huang", "coded-mmab")
# The run that is replayed. It is not the first, so that state left by an earlier run shows.
REPLAYED_RUN = 1


class ContractError(AssertionError):
    """An agent violated the contract. The message gives the game, and the cause is the agent's exception, if any."""


def check_agent(agent: AgentSpecLike, seed: int = 0, *, variants: bool = False) -> dict[str, str]:
    """Run `check_game` on edge cases, with wrong prior knowledge, and among other agents at K=10 and J=5.

    Args:
        agent: A name, class, factory or `Population`.
        seed: The seed of all games.
        variants: Check games with means for each player, change points, arrivals and departures instead.

    Returns:
        The description of each game that the agent rejected, with its reason.

    Raises:
        ContractError: If a check fails, or the agent rejects every game.

    Example:
        >>> check_agent("random")
        {}
    """
    variant_cases = [(description, agent, changes) for description, changes in VARIANT_CASES.items()]
    cases, rejections = variant_cases if variants else list(_generate_cases(agent)), {}
    for description, team, changes in cases:
        try:
            check_game(team, seed=seed, **BASE_GAME | changes)
        except InputError as error:
            rejections[description] = str(error)
        except ContractError as error:
            error.add_note(f"The case was: {description}.")
            raise
    if len(rejections) == len(cases):
        raise ContractError(f"every game was rejected; the first because {next(iter(rejections.values()))}")
    return rejections


def _generate_cases(agent: AgentSpecLike) -> Iterator[tuple[str, TeamLike, dict[str, Any]]]:
    for description, changes in EDGE_CASES.items():
        yield description, agent, changes
    spec = None if isinstance(agent, Population) else AgentSpec(agent)
    for name, value in WRONG_KNOWLEDGE.items():
        if spec and name in spec.tunable:
            factory = partial(spec.factory, **spec.parameters | {name: value})
            yield f"a wrong {name}", factory, {"means": WRONG_KNOWLEDGE_MEANS}
    yield "a teammate who pulls at random", [agent, "random"], {}
    yield "a teammate who learns alone", [agent, agent, "rnd-selfish-klucb"], {"n_players": 3}
    for partner in CROSS_PLAY_PARTNERS:
        yield f"ten arms and four of {partner}", [agent, *[partner] * 4], REALISTIC_GAME
        yield f"ten arms and one of {partner}", [partner, *[agent] * 4], REALISTIC_GAME


@expand_keywords(CHECK_DEFAULTS)
def check_game(team: TeamLike, *, seed: int = 0, stepped_rounds: int = 500, **settings: Unpack[GameKeywords]) -> None:
    """Check the contract in one game.

    The team must select valid arms to the end without an exception; play a run identically alone and after another
    run; and play identically in `simulate` and in an `act()` loop. Each player that is not centralised must repeat
    its actions when it is given its observations again without teammates.

    Args:
        team: As in `simulate`.
        seed: As in `simulate`.
        stepped_rounds: The rounds that the last two checks cover. If an agent decides in every round, the horizon is
            reduced to this.
        settings: As in `simulate`. `feedback` is "full" by default, and each agent receives what it declares.

    Raises:
        ContractError: If a check fails.
        InputError: If an agent rejects the game.
    """
    game = Settings.from_keywords(settings, **CHECK_DEFAULTS)
    team_spec, keywords = TeamSpec(team, game), game.keywords()
    team_spec.require_complete()
    rounds = min(stepped_rounds, game.horizon)
    if any(spec.interface in (Interface.ACT_METHOD, Interface.ROUND_POLICY) for spec in team_spec.groups):
        keywords["horizon"] = rounds
    env = parallel_env(**keywords)
    _start_game(team, env, seed)
    try:
        _check_replays(team, env, seed, rounds, keywords)
    except Exception as error:
        details = " ".join([repr(error), *getattr(error, "__notes__", ())])
        raise ContractError(f"{team_spec.label} failed with seed {seed} and {keywords}: {details}") from error


def _start_game(team: TeamLike, env: MMABParallelEnv, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    observations, _ = env.reset(seed=seed, options={"run": REPLAYED_RUN})
    return make_team(team, env), observations


def _check_replays(team: TeamLike, env: MMABParallelEnv, seed: int, rounds: int, game: dict[str, Any]) -> None:
    in_sequence = simulate(team, runs=REPLAYED_RUN + 1, seed=seed, checkpoints=[rounds], **game).curves[-1]
    alone = simulate(team, runs=range(REPLAYED_RUN, REPLAYED_RUN + 1), seed=seed, checkpoints=[rounds], **game).curves[
        0
    ]
    if not np.array_equal(in_sequence, alone):
        raise ContractError(
            "the seed does not determine a run: keep no state between games, and draw only from the agent's seed or rng"
        )

    expected = trace(team, rounds=range(1, rounds + 1), seed=seed, run=REPLAYED_RUN, **game)
    agents, observations = _start_game(team, env, seed)
    histories, joint_actions = defaultdict(list), []
    while env.agents and env.round < rounds:
        actions = {name: agents[name].act(observations[name].copy()) for name in env.agents}
        if list(actions.values()) != expected.arms[env.round, expected.present[env.round]].tolist():
            raise ContractError(f"act() and simulate play different games from round {env.round + 1} on")
        for name, action in actions.items():
            histories[name].append((observations[name], action))
        joint_actions.append(actions)
        observations = env.step(actions)[0]

    # The recorded actions advance the game, so that each new agent is built in the round in which it arrives.
    agents, new_agents = _start_game(team, env, seed)[0], dict[str, Any]()
    groups = TeamSpec(team, env.settings).groups
    centralized_names = {f"player_{player}" for spec in groups if spec.centralized for player in groups[spec]}
    for actions in joint_actions:
        new_agents |= {name: agents[name] for name in actions if name not in centralized_names}
        env.step(actions)
    # In reverse order, no player can depend on what an earlier player did in the same round.
    for name, agent in reversed(new_agents.items()):
        if any(agent.act(observation) != action for observation, action in histories[name]):
            raise ContractError(f"{name} acts differently on the same observations when alone, so players share state")
