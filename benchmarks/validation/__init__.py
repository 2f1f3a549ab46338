"""Compare the agents' regret with papers and public simulators; see docs/measurements/validation.md."""
