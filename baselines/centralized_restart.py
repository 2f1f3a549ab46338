"""A centralized reference for means that change."""

from baselines.centralized_klucb import CentralizedKLUCB
from baselines.steps.restarts import run_for_rounds
from mmab_env.engine import MacroActions


class CentralizedRestart(CentralizedKLUCB):
    """A centralized reference that knows the true change points: `centralized-klucb`, restarted at each of them.

    It discards the statistics of all arms, including those whose mean has not changed. Its parameters are those of
    `centralized-klucb`.
    """

    behavior_version = 1

    change_points: tuple[int, ...] = ()

    def play(self) -> MacroActions[None]:
        for change_point in self.change_points:
            yield from run_for_rounds(super().play(), change_point - self.round)
        yield from super().play()
