"""Minimal Python and NumPy environments, as references for the speed of ours."""

from typing import Any

import numpy as np


class EmptyEnv:
    """Has no game logic: it only allocates PettingZoo's five dicts and the observations."""

    def __init__(self, n_players: int, observation_size: int) -> None:
        self.agents = [f"player_{player}" for player in range(n_players)]
        self._observation_size = observation_size

    def step(self, actions: dict[str, int]) -> tuple[Any, ...]:
        agents = self.agents
        return (
            {name: np.zeros(self._observation_size, np.float32) for name in agents},
            dict.fromkeys(agents, 0.0),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, False),
            {name: {} for name in agents},
        )


class NumpyEnv:
    """The batched game in vectorized NumPy, with the same observations and regret, and no input validation."""

    def __init__(self, n_games: int, means: Any, n_players: int, horizon: int) -> None:
        self._means, self._horizon, self._round = np.float32(means), horizon, 0
        self._optimal_reward = np.sort(means)[-n_players:].sum()
        self._rng = np.random.default_rng(0)
        self._shape = (n_games, n_players, len(means) + 3)
        self._arm_offsets = len(means) * np.arange(n_games)[:, None]
        self._observation_offsets = self._shape[2] * np.arange(n_games * n_players)
        self.regret = np.zeros(n_games)

    def step(self, actions: Any) -> tuple[Any, ...]:
        flat_arms = actions + self._arm_offsets
        expected_rewards = self._means[actions] * (np.bincount(flat_arms.ravel())[flat_arms] == 1)
        rewards = (self._rng.random(actions.shape, np.float32) < expected_rewards).astype(np.float32)
        self.regret += self._optimal_reward - expected_rewards @ np.ones(actions.shape[1], np.float32)
        self._round += 1
        observations = np.zeros(self._shape, np.float32)
        observations.ravel()[self._observation_offsets + actions.ravel()] = 1
        observations[..., -2] = rewards
        observations[..., -1] = self._round / self._horizon
        terminated = np.full(len(actions), self._round == self._horizon)
        return observations, rewards, terminated, np.zeros(len(actions), bool), {}
