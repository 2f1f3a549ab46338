"""Scores each agent as one player among the partners of a suite."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mmab_env.reporting.result_types import EntryView, ResultsView
from mmab_env.reporting.statistics import Interval, compute_mean_interval


class AdHocScore(NamedTuple):
    """The team's reward as a share of the optimum, and its final regret, averaged over games and partners."""

    reward_share: Interval
    regret: Interval


class AdHocScores(NamedTuple):
    """Scores by agent, and then by split or partner. A score is absent unless all of its entries are complete."""

    splits: dict[str, list[str]]
    by_split: dict[str, dict[str, AdHocScore]]
    by_partner: dict[str, dict[str, AdHocScore]]


def compute_ad_hoc_scores(results: ResultsView, games: Collection[str]) -> AdHocScores | None:
    """Score the agents in `games`, with the best on the last split first. Return None if none has a score."""
    partners = {partner: [partner] for split in results.partners.values() for partner in split}
    entries = [entry for entry in results.entries if entry.game in games and entry.partner in partners]
    by_split, by_partner = (_score_groups(entries, groups) for groups in (results.partners, partners))
    if not any(by_partner.values()):
        return None

    def get_last_share(agent: str) -> float:
        score = by_split[agent].get(list(results.partners)[-1])
        return score.reward_share.mean if score else -1

    agents = sorted(by_split, key=get_last_share, reverse=True)
    return AdHocScores(results.partners, {agent: by_split[agent] for agent in agents}, by_partner)


def _score_groups(entries: list[EntryView], groups: dict[str, list[str]]) -> dict[str, dict[str, AdHocScore]]:
    scores: dict[str, dict[str, AdHocScore]] = {entry.agent: {} for entry in entries}
    for name, partners in groups.items():
        by_agent: dict[str, dict[str | None, list[EntryView]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            if entry.partner in partners:
                by_agent[entry.agent][entry.training_seed].append(entry)
        # An agent that was skipped in some game has fewer entries, and an average that is not comparable.
        entry_count = max((len(group) for by_seed in by_agent.values() for group in by_seed.values()), default=0)
        for agent, by_seed in by_agent.items():
            if all(sum(entry.is_complete for entry in group) == entry_count for group in by_seed.values()):
                scores[agent][name] = _compute_score(list(by_seed.values()))
    return scores


def _compute_score(entries_by_seed: list[list[EntryView]]) -> AdHocScore:
    """Entries share their run numbers, and so their random draws. The average over entries is one sample per run."""
    run_count = min(entry.run_count for entries in entries_by_seed for entry in entries)

    def compute_interval(name: str) -> Interval:
        values = [[getattr(entry.result, name)[:run_count] for entry in entries] for entries in entries_by_seed]
        return compute_mean_interval(np.mean(values, axis=1).ravel(), training_seed_count=len(entries_by_seed))

    return AdHocScore(compute_interval("reward_share"), compute_interval("final_regret"))
