"""Runs agents in games: `simulate`, `trace`, `make_team` and the runners that they share."""

# Identifies the engine in stored results. Increment it when equal seeds give other games, actions or regret.
ENGINE_VERSION = 1
