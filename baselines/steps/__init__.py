"""Building blocks that several agents share; see docs/reference/protocol-steps.md."""
