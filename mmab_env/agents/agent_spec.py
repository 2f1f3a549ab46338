"""An agent spec: how to build an agent for one player, and what the agent declares."""

import copy
import inspect
import io
import os
from collections.abc import Callable, MutableMapping, MutableSequence, MutableSet
from enum import Enum, auto
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from mmab_env.agents.prior_knowledge import BASIC_INPUTS, PRIOR_KNOWLEDGE, SCHEDULE, PlayerContext, list_variants
from mmab_env.agents.registry import parse_agent
from mmab_env.agents.row_independence import validate_row_independence
from mmab_env.agents.sb3_loader import is_sb3_model, load_model
from mmab_env.engine.base_agents import ACTION_MODES, Agent, BatchPolicy, Protocol
from mmab_env.engine.parameter_types import get_parameters, validate_parameter
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Layout
from mmab_env.game.settings import FEEDBACK, OBSERVATIONS, Settings
from mmab_env.support.validation import InputError, make_argument_error, validate_choice

# A name, `name:key=value`, `module:attribute`, a model's path, a class, a factory or a live SB3 model.
type AgentSpecLike = str | os.PathLike[str] | Callable[..., Any] | Any
ROLES = ("decentralised", "sensing", "centralised", "oracle")
SENSED_BY_FEEDBACK = {"reward": (), "collision": ("collisions",), "full": ("collisions", "draws")}
MUTABLE_TYPES = MutableSequence | MutableMapping | MutableSet | np.ndarray | np.random.Generator | np.random.RandomState


class Interface(Enum):
    """How the engine obtains an agent's actions."""

    PROTOCOL = auto()
    ROUND_POLICY = auto()
    HOLD_POLICY = auto()
    ACT_METHOD = auto()


class AgentSpec:
    """An `AgentSpecLike` with validated parameters.

    Attributes:
        label: Its name in tables.
        factory: The callable that builds an agent.
        parameters: The parameters that the user set.
        tunable: All parameters that a user may set.
        interface, centralized, feedback, observation: What the agent declares.
    """

    def __init__(self, agent: AgentSpecLike) -> None:
        self.factory, parameters, self.label = _resolve_factory(agent)
        if inspect.isabstract(self.factory):
            raise InputError(f"{self.label} must define {', '.join(self.factory.__abstractmethods__)}")
        declared = get_parameters(self.factory).values()
        accepts_any_keyword = any(each.kind is each.VAR_KEYWORD for each in declared)
        named = {each.name: each for each in declared if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
        self.tunable = {name: parameter for name, parameter in named.items() if name not in BASIC_INPUTS}
        self.parameters = {
            name: self._validate_parameter(name, value, accepts_any_keyword) for name, value in parameters.items()
        }
        withheld = {item for name in parameters for item in getattr(self.factory, "replaces", {}).get(name, ())}
        injectable = (BASIC_INPUTS.keys() | PRIOR_KNOWLEDGE.keys()) - withheld - parameters.keys()
        self._injected = [name for name in named if name in injectable]
        self._mutable_defaults = {}
        for name in self.tunable.keys() - parameters.keys() - injectable:
            default = self.tunable[name].default
            if default is inspect.Parameter.empty:
                names = ", ".join([*BASIC_INPUTS, *PRIOR_KNOWLEDGE])
                raise InputError(
                    f"{self.label} needs a value for its parameter {name}; the engine supplies only {names}"
                )
            if _is_mutable(default):
                self._mutable_defaults[name] = default
        self._read_declarations(self.factory)

    def _validate_parameter(self, name: str, value: Any, accepts_any_keyword: bool) -> Any:
        if name in self.tunable:
            return validate_parameter(f"the parameter {name} of {self.label}", value, self.tunable[name].annotation)
        if accepts_any_keyword and name not in BASIC_INPUTS:
            return value
        raise InputError(f"{self.label} has no parameter {name!r}; it takes {', '.join(self.tunable) or 'none'}")

    def _read_declarations(self, source: Any) -> None:
        agent_class = source if inspect.isclass(source) else type(source)
        self.interface, self.centralized, default_observation = Interface.ACT_METHOD, False, None
        if issubclass(agent_class, Protocol):
            self.interface, self.centralized = Interface.PROTOCOL, source.centralized
        elif issubclass(agent_class, BatchPolicy):
            self.interface = Interface.ROUND_POLICY
            if validate_choice(f"the attribute action of {self.label}", source.action, ACTION_MODES) == "hold":
                self.interface, default_observation = Interface.HOLD_POLICY, "statistics"
        feedback, observation = getattr(source, "feedback", "reward"), getattr(source, "observation", None)
        self.feedback = validate_choice(f"the feedback of {self.label}", feedback, FEEDBACK)
        is_declared = isinstance(observation, str) and observation in OBSERVATIONS
        self.observation = observation if is_declared else default_observation
        self._without_sensing = getattr(source, "without_sensing", Agent.without_sensing)
        self._observes_elapsed_fraction = False

    def configure(self, settings: Settings) -> None:
        """Prepare for games with `settings`, or raise `InputError` if the agent cannot play them."""
        if not settings.reveal_horizon:
            self._withhold_knowledge("horizon", "must know the horizon, so it needs reveal_horizon=True")
        for variant in list_variants(settings):
            for name, item in PRIOR_KNOWLEDGE.items():
                if variant in item.undefined_in:
                    self._withhold_knowledge(name, f"must know {name}, which is not defined when {variant}")
        if not inspect.isclass(self.factory):
            # Only the agent that a function returns shows what it declares.
            context = self._make_sample_context(settings)
            sample_agent = self.build(context)
            if sample_agent is self.build(context):
                raise InputError(f"{self.label} must return a new agent at each call, or players would share one")
            self._read_declarations(sample_agent)
        elif not hasattr(self.factory, "act"):
            raise InputError(f"{self.label} is not an agent: it has no method act(observation)")
        if self.centralized and settings.schedule:
            raise InputError(f"{self.label} controls a fixed set of players, which is not defined when {SCHEDULE}")
        if FEEDBACK.index(self.feedback) > FEEDBACK.index(settings.feedback):
            raise InputError(
                f"{self.label} senses {' and '.join(self.senses)}, so it needs the setting "
                f"feedback={self.feedback!r}, not {settings.feedback!r}. Without sensing, use {self._without_sensing}"
            )
        self._observes_elapsed_fraction = settings.reveal_horizon and self.interface is not Interface.PROTOCOL
        if self.is_batch_policy:
            self._validate_batch_policy(settings)

    def _withhold_knowledge(self, name: str, reason: str) -> None:
        """Only an optional parameter can do without: the horizon with any default, or another with the default None."""
        if name in self._injected:
            default = self.tunable[name].default
            if default is inspect.Parameter.empty or not (default is None or name == "horizon"):
                raise InputError(f"{self.label} {reason}")
            self._injected.remove(name)

    def _validate_batch_policy(self, settings: Settings) -> None:
        constants = {*BASIC_INPUTS, "horizon"} if len(settings.horizons) == 1 else BASIC_INPUTS.keys()
        if varying := [name for name in self._injected if name not in constants]:
            raise InputError(
                f"{self.label} serves many games at once, so it cannot be given {', '.join(varying)}; "
                "a BatchPolicy may take only a fixed horizon"
            )
        # The loader evaluates each row separately, and puts networks in evaluation mode.
        if self.factory is not load_model:
            context = self._make_sample_context(settings)
            validate_row_independence(partial(self.build, context), context.layout, self.label)

    def _make_sample_context(self, settings: Settings) -> PlayerContext:
        games = GameBatch(settings, 1)
        games.set_seed(0)
        games.start_runs(0)
        return PlayerContext(games, 0, 0, self.get_layout(settings))

    def get_layout(self, settings: Settings) -> Layout:
        """Return the layout of the observations that the agent receives."""
        return Layout(settings.n_arms, self.feedback, self.observation or settings.observation, settings.reveal_horizon)

    def build(self, context: PlayerContext) -> Any:
        """Return a new agent for one player."""
        inputs = {name: (BASIC_INPUTS.get(name) or PRIOR_KNOWLEDGE[name].get_value)(context) for name in self._injected}
        factory, parameters = self._copy_arguments()
        agent = factory(**inputs, **parameters)
        if not hasattr(agent, "act"):
            raise make_argument_error(f"the result of {self.label}", "an agent with a method act(observation)", agent)
        if isinstance(agent, Agent):
            # A factory may not have passed these to the constructor.
            agent.seed, agent.allow_idle = context.seed, context.games.settings.allow_idle
            if getattr(agent, "n_arms", context.layout.n_arms) != context.layout.n_arms:
                raise InputError(f"{self.label} is built for {agent.n_arms} arms, not {context.layout.n_arms}")
            agent.n_arms = context.layout.n_arms
        return agent

    def _copy_arguments(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        """Players who shared a mutable argument could communicate through it."""
        factory, parameters = self.factory, self._mutable_defaults | self.parameters
        if factory is load_model or not (parameters or isinstance(factory, partial)):
            return factory, parameters
        try:
            if isinstance(factory, partial):
                factory = partial(factory.func, *copy.deepcopy(factory.args), **copy.deepcopy(factory.keywords))
            return factory, copy.deepcopy(parameters)
        except (TypeError, RuntimeError, copy.Error) as error:
            raise InputError(
                f"each player gets its own copy of the parameters of {self.label}, but copying failed: {error}"
            ) from error

    @property
    def is_batch_policy(self) -> bool:
        return self.interface in (Interface.ROUND_POLICY, Interface.HOLD_POLICY)

    @property
    def knows(self) -> tuple[str, ...]:
        """The prior knowledge besides K, such as ("T", "mu_min=0.1"). The elapsed fraction reveals T."""
        return tuple(
            f"{item.symbol}={self.parameters[name]}" if name in self.parameters else item.symbol
            for name, item in PRIOR_KNOWLEDGE.items()
            if name in (*self._injected, *self.parameters) or (name == "horizon" and self._observes_elapsed_fraction)
        )

    @property
    def senses(self) -> tuple[str, ...]:
        return SENSED_BY_FEEDBACK[self.feedback]

    @property
    def role(self) -> str:
        """One of ROLES. Only the first has neither sensing nor a central controller."""
        if "means" in self._injected or "means" in self.parameters:
            return "oracle"
        return "centralised" if self.centralized else "sensing" if self.senses else "decentralised"


def _is_mutable(default: Any) -> bool:
    """Whether a default value holds state. A sentinel, a module or a stream must keep its identity."""
    if isinstance(default, tuple):
        return any(map(_is_mutable, default))
    has_attributes = bool(getattr(default, "__dict__", None)) and not callable(default)
    return isinstance(default, MUTABLE_TYPES) or (has_attributes and not isinstance(default, ModuleType | io.IOBase))


def _resolve_factory(agent: AgentSpecLike) -> tuple[Any, dict[str, Any], str]:
    """Return the factory, the user's parameters and the label."""
    if isinstance(agent, AgentSpec):
        return agent.factory, agent.parameters, agent.label
    if is_sb3_model(agent):
        return load_model, {"path": agent}, type(agent).__name__
    text = os.fspath(agent).strip() if isinstance(agent, str | os.PathLike) else None
    factory, parameters = (agent, {}) if text is None else parse_agent(text)
    if isinstance(factory, partial) and not factory.args:
        parameters, factory = factory.keywords | parameters, factory.func
    if not callable(factory) or (hasattr(factory, "act") and not inspect.isclass(factory)):
        allowed = "a name, a class or a factory (all players would share an existing instance)"
        raise make_argument_error("an agent", allowed, factory)
    assignments = ",".join(f"{name}={value}" for name, value in parameters.items())
    name = getattr(factory, "__name__", type(factory).__name__)
    return factory, parameters, text or (f"{name}:{assignments}" if assignments else name)
