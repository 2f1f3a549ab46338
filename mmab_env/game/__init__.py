"""The game itself: settings, the reward kernel, batches of games and observations."""
