"""The agent `learned`: a small network trained by self-play, which runs without torch."""

from baselines.learned.agent import Learned
from baselines.learned.weights_file import load_weights, save_weights

__all__ = ["Learned", "load_weights", "save_weights"]
