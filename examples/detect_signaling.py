"""Force and hide collisions in the same rounds for an agent that signals and for one that does not."""

import argparse

import numpy as np

from mmab_env import intervene, trace
from mmab_env.engine import Phase
from mmab_env.reporting import compute_mean_interval

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=100)
args = parser.parse_args()

SIGNALING_AGENT, INDEPENDENT_AGENT = "ec-sic", "rnd-selfish-klucb"
game = {"means": [0.9, 0.8, 0.6, 0.5, 0.4], "n_players": 2, "horizon": 100_000}

# The first communication phase of EC-SIC has the same rounds in every run.
sample = trace(SIGNALING_AGENT, **game)
is_message = (sample.phases == Phase.COMMUNICATE).any(axis=1)
start, stop = np.flatnonzero(np.diff(is_message))[:2] + 1
message_rounds = sample.rounds[start:stop]

print(f"Treatment: rounds {message_rounds[0]:,} to {message_rounds[-1]:,}. Control: the next {stop - start:,} rounds.")
print("Each pair of values is treatment / control. Margins are 95% intervals.\n")
print("| Agent | Collisions | Altered pulls | Changed actions | Changed final arms | Regret change | Excess regret |")
print("|" + " --- |" * 7)
results = {}
for agent in (SIGNALING_AGENT, INDEPENDENT_AGENT):
    for mode in ("force", "hide"):
        results[agent, mode] = result = intervene(agent, collisions=mode, rounds=message_rounds, runs=args.runs, **game)
        effects = result.treatment, result.control
        cells = [
            " / ".join(f"{effect.altered_pulls.sum(axis=1).mean():,.0f}" for effect in effects),
            " / ".join(f"{effect.changed_actions[:, -1].sum(axis=1).mean():,.0f}" for effect in effects),
            " / ".join(f"{effect.changed_final_arms.mean():.0%}" for effect in effects),
            " / ".join(f"{effect.regret_change.mean():,.0f}" for effect in effects),
            "{:,.0f} ± {:,.0f}".format(*compute_mean_interval(result.excess_regret)),
        ]
        print(f"| `{agent}` | {mode} | {' | '.join(cells)} |")
