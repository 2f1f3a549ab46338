"""What the author of an agent imports: base classes, macro-actions, compiled policies and parameter types."""

from mmab_env.engine.base_agents import BatchPolicy, Protocol
from mmab_env.engine.compiled_policy import (
    hand_back,
    hold_arm,
    hop_arms,
    rule,
    stop_on_flag,
    stop_on_score,
    stop_on_silence,
)
from mmab_env.engine.macro_actions import (
    FIRST_CLEAR,
    FIRST_COLLISION,
    FIRST_REWARD,
    MacroActions,
    Stop,
    at_random,
    follow,
    hold,
    hop,
    script,
    stay,
)
from mmab_env.engine.outcome import Outcome
from mmab_env.engine.parameter_types import Bounds, Count, Mean, NonNegative, Positive, PositiveCount, Risk
from mmab_env.engine.player_state import Phase
from mmab_env.game.schedules import FOREVER
from mmab_env.jit import record

__all__ = [
    "FIRST_CLEAR", "FIRST_COLLISION", "FIRST_REWARD", "FOREVER", "BatchPolicy", "Bounds", "Count", "MacroActions",
    "Mean", "NonNegative", "Outcome", "Phase", "Positive", "PositiveCount", "Protocol", "Risk", "Stop",
    "at_random", "follow", "hand_back", "hold", "hold_arm", "hop", "hop_arms", "record", "rule",
    "script", "stay", "stop_on_flag", "stop_on_score", "stop_on_silence",
]  # fmt: skip
