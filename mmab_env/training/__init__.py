"""Environments, policies and callbacks for training; see docs/how-to/train.md."""

from typing import Any

import lazy_loader

from mmab_env.support.optional_imports import require_extra

# The exports are listed in __init__.pyi and imported on first use, so that each needs only its own framework.
_import_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_SB3_EXPORTS = ("ArmPolicy", "CommunicationTrainingEnv", "RegretEvalCallback", "RegretLogger", "TrainingEnv")
_TORCH_EXPORTS = ("ArmNetwork", "Soap", "append_index_features")


def __getattr__(name: str) -> Any:
    if name in _SB3_EXPORTS:
        require_extra("train", "stable_baselines3")
    elif name == "TorchRLEnv":
        require_extra("torchrl", "torchrl")
    elif name in _TORCH_EXPORTS:
        require_extra("train", "torch")
    return _import_export(name)
