# lazy-loader reads this file at import time, and accepts only relative imports.
# ruff: noqa: TID252
from .communication_vec_env import CommunicationTrainingEnv as CommunicationTrainingEnv
from .evaluation import RegretEvalCallback as RegretEvalCallback
from .feature_names import INDEX_FEATURES as INDEX_FEATURES
from .feature_names import PRIVILEGED_FEATURES as PRIVILEGED_FEATURES
from .logger import RegretLogger as RegretLogger
from .network import ArmNetwork as ArmNetwork
from .network import append_index_features as append_index_features
from .policy import ArmPolicy as ArmPolicy
from .soap import Soap as Soap
from .torchrl_env import TorchRLEnv as TorchRLEnv
from .vec_env import TrainingEnv as TrainingEnv
