"""A timeline of the latest rounds of one game: each arm's occupant, its reward, and collisions."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmab_env.game.game_batch import GameBatch
from mmab_env.game.reward_kernel import sample_single_round
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray
from mmab_env.support.validation import validate_choice

RENDER_MODES = ["human", "ansi", "rgb_array"]
VISIBLE_ROUNDS = 60
CELL_PIXELS = 12
REWARD_DOT = slice(4, 7)
# Paul Tol's "muted" scheme, which colour-blind readers can distinguish.
PLAYER_COLORS = np.array(
    [(51, 34, 136), (68, 170, 153), (221, 204, 119), (136, 204, 238), (17, 119, 51), (170, 68, 153), (153, 153, 51)]
)
COLLISION_COLOR, EMPTY_COLOR, WHITE = (204, 51, 17), (240, 240, 240), 255
EMPTY, COLLISION = -1, -2


class RoundRecord(NamedTuple):
    number: int
    occupants: IntArray  # (K,) a player index, EMPTY or COLLISION
    rewards: BoolArray  # (K,)


class Timeline:
    def __init__(self, render_mode: str) -> None:
        self._mode = validate_choice("render_mode", render_mode, RENDER_MODES)
        self._rounds: deque[RoundRecord] = deque(maxlen=VISIBLE_ROUNDS)
        self._means: FloatArray = np.zeros((0, 1))  # (K, rows)
        self._start_count = 0
        self._last_printed_round = -1

    def record(self, games: GameBatch) -> None:
        """Record the latest round of the first game, or its start."""
        game = games.state[0]
        self._means = np.atleast_2d(games.current_means[0]).T
        if self._start_count != games.start_count:
            self._rounds.clear()
            self._start_count, self._last_printed_round = games.start_count, -1
        elif game["round"] > (self._rounds[-1].number if self._rounds else 0):
            pulls = games.pulls[0, : game["n_players"]]
            occupants, rewards = np.full(len(self._means) + 1, EMPTY), np.zeros(len(self._means) + 1, bool)
            occupants[pulls["arm"]] = np.where(pulls["collided"], COLLISION, np.arange(len(pulls)))
            # With hold actions, a pull's own `reward` is a total over several rounds.
            rewards[pulls["arm"]] = [sample_single_round(pull, games.arms[0], game["round"] - 1)[0] for pull in pulls]
            self._rounds.append(RoundRecord(int(game["round"]), occupants[:-1], rewards[:-1]))
        if self._mode == "human":
            self.render()

    def render(self) -> str | NDArray[np.uint8] | None:
        if self._mode == "rgb_array":
            return self._draw_image()
        if self._mode == "ansi":
            return "\n".join(self._format_lines(after_round=-1))
        for line in self._format_lines(after_round=self._last_printed_round):
            print(line)
        self._last_printed_round = self._rounds[-1].number if self._rounds else 0
        return None

    def _format_lines(self, after_round: int) -> list[str]:
        header = [("arm", list(map(str, range(len(self._means)))))]
        for player, means in enumerate(self._means.T):
            header.append(
                ("mean" if self._means.shape[1] == 1 else f"mean p{player}", [f"{mean:.2f}" for mean in means])
            )
        rows = header if after_round < 0 else []
        for number, occupants, rewards in self._rounds:
            if number > after_round:
                rows.append((str(number), list(map(_format_cell, occupants, rewards, strict=True))))
        return [f"{name:>8} " + "".join(f" {cell:<5}" for cell in cells).rstrip() for name, cells in rows]

    def _draw_image(self) -> NDArray[np.uint8]:
        """Each arm is a row and each round a column. A white dot marks a reward, and a cross a collision."""
        cells = np.full((len(self._means), VISIBLE_ROUNDS, CELL_PIXELS, CELL_PIXELS, 3), EMPTY_COLOR, np.uint8)
        diagonal = np.arange(2, CELL_PIXELS - 3)
        for column, (_, occupants, rewards) in enumerate(self._rounds):
            has_player = occupants >= 0
            cells[has_player, column] = PLAYER_COLORS[occupants[has_player] % len(PLAYER_COLORS), None, None]
            cells[rewards, column, REWARD_DOT, REWARD_DOT] = WHITE
            for arm in np.flatnonzero(occupants == COLLISION):
                cell = cells[arm, column]
                cell[:] = COLLISION_COLOR
                cell[diagonal, diagonal] = cell[diagonal, diagonal[::-1]] = WHITE
        cells[:, :, -1] = cells[:, :, :, -1] = WHITE
        return cells.swapaxes(1, 2).reshape(len(self._means) * CELL_PIXELS, VISIBLE_ROUNDS * CELL_PIXELS, 3)


def _format_cell(occupant: int, has_reward: bool) -> str:
    return "." if occupant == EMPTY else "X" if occupant == COLLISION else f"p{occupant}{'+' if has_reward else ''}"
