"""From the name of an agent or a team to instances."""
