"""Adds the run, round, player and source line to an exception that an agent raises."""

import inspect
import linecache
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.game.game_batch import GameBatch
from mmab_env.support.worker_processes import LIBRARY_DIRECTORIES

PACKAGE_DIRECTORY = Path(__file__).parents[1]
AGENT_METHODS = ("play", "probabilities", "act")


class AgentFailure(NamedTuple):
    """The attribute `agent_failure` of the exception. As in `Trace`, rounds count from 1."""

    agent: str
    run: int
    round: int
    player: int
    location: str

    def __str__(self) -> str:
        return f"{self.agent} failed in run {self.run}, round {self.round}, as player {self.player}, at {self.location}"


def annotate_failure(error: Exception, spec: AgentSpec, games: GameBatch, game_index: int, player: int) -> None:
    run, round_number = games.runs.item(game_index), games.state["round"].item(game_index) + 1
    failure = AgentFailure(spec.label, run, round_number, player, _find_source_line(error, spec.factory))
    vars(error)["agent_failure"] = failure
    error.add_note(str(failure))


def _find_source_line(error: Exception, factory: Any) -> str:
    """Return the innermost line in the agent's own package or the user's files, or else the agent's method."""
    package = getattr(factory, "__module__", None) or ""
    for frame, line_number in reversed(list(traceback.walk_tb(error.__traceback__))):
        path, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        is_agent_code = module.partition(".")[0] == package.partition(".")[0] or not path.startswith(
            LIBRARY_DIRECTORIES
        )
        if is_agent_code and not Path(path).is_relative_to(PACKAGE_DIRECTORY):
            return _format_location(path, line_number)
    method = next((getattr(factory, name) for name in AGENT_METHODS if hasattr(factory, name)), factory)
    if not inspect.isfunction(method):
        return getattr(sys.modules.get(package), "__file__", None) or repr(factory)
    return _format_location(method.__code__.co_filename, method.__code__.co_firstlineno)


def _format_location(path: str, line_number: int) -> str:
    return f"{path}:{line_number}: {linecache.getline(path, line_number).strip()}"
