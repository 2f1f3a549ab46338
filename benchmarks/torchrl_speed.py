"""Rounds per CPU second of the training in examples/mappo.py, on `TorchRLEnv` and through `PettingZooWrapper`."""

import argparse
import runpy
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import torch
from timing import print_table
from torchrl.envs import EnvBase, MarlGroupMapType, PettingZooWrapper, SerialEnv

from mmab_env import parallel_env
from mmab_env.training import TorchRLEnv

mappo = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples" / "mappo.py")))
GAME = mappo.GAME | {"observation": "statistics", "reward": "expected", "shuffle_arms": True, "split": "training"}
NATIVE_BATCHES = 2


def make_wrapper() -> EnvBase:
    return PettingZooWrapper(parallel_env(**GAME), return_state=True, group_map=MarlGroupMapType.ALL_IN_ONE_GROUP)


def start_training(env: EnvBase) -> Iterator[object]:
    env.set_seed(0)
    return mappo.train_mappo(env, mappo.Actor(mappo.N_ARMS), batch_count=1000)


def measure_rate(training: Iterator[object], batch_count: int) -> float:
    start_time = time.process_time()
    for _ in range(batch_count):
        next(training)
    return batch_count * mappo.ROUNDS_PER_BATCH / (time.process_time() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, nargs="+", default=[64, 1], help="the numbers of wrapped games")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "PettingZoo in TorchRL is tested")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    native_training = start_training(TorchRLEnv(mappo.N_GAMES, return_state=True, **GAME))
    next(native_training)  # loads the kernels and torch's lazy imports

    def compare_rates(copy_count: int) -> tuple[int, float, float, float]:
        # `SerialEnv` lets one call of the policy serve all copies, as `TorchRLEnv` does.
        env = make_wrapper() if copy_count == 1 else SerialEnv(copy_count, make_wrapper)
        env.rollout(2)
        rate_before = measure_rate(native_training, NATIVE_BATCHES)
        wrapper_rate = measure_rate(start_training(env), 1)
        native_rate = (rate_before + measure_rate(native_training, NATIVE_BATCHES)) / 2
        return copy_count, wrapper_rate, native_rate, native_rate / wrapper_rate

    columns = "wrapped games", "PettingZooWrapper", "TorchRLEnv", "ratio"
    print_table("MAPPO training, rounds per second", columns, map(compare_rates, arguments.copies))


if __name__ == "__main__":
    main()
