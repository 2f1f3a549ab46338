# lazy-loader reads this file at import time, and accepts only relative imports.
# ruff: noqa: TID252
from . import bench as bench
from . import channel as channel
from . import engine as engine
from .agents.population import Population as Population
from .agents.registry import agent_names as agent_names
from .envs.aec_env import env as env
from .envs.communication_agents import CodeAgent as CodeAgent
from .envs.communication_agents import CodeEvaluation as CodeEvaluation
from .envs.communication_agents import evaluate_code as evaluate_code
from .envs.communication_core import CommunicationLayout as CommunicationLayout
from .envs.communication_env import communication_env as communication_env
from .envs.communication_env import communication_vector_env as communication_vector_env
from .envs.parallel_env import parallel_env as parallel_env
from .envs.vector_env import vector_env as vector_env
from .game.means import PiecewiseMeans as PiecewiseMeans
from .game.means import PlayerMeans as PlayerMeans
from .game.means import UniformMeans as UniformMeans
from .game.means_csv import read_means_table as read_means_table
from .game.observations import Layout as Layout
from .game.schedules import PlayerSchedule as PlayerSchedule
from .game.schedules import PoissonArrivals as PoissonArrivals
from .game.settings import Settings as Settings
from .simulation.intervention import Effect as Effect
from .simulation.intervention import InterventionResult as InterventionResult
from .simulation.intervention import intervene as intervene
from .simulation.result import Result as Result
from .simulation.rollouts import Rollouts as Rollouts
from .simulation.rollouts import collect_rollouts as collect_rollouts
from .simulation.rollouts import iterate_rollouts as iterate_rollouts
from .simulation.simulate import simulate as simulate
from .simulation.team_factory import make_team as make_team
from .simulation.trace import Trace as Trace
from .simulation.trace import trace as trace
from .support.validation import InputError as InputError

COMMUNICATION_ENV_ID: str
ENV_ID: str
__version__: str
