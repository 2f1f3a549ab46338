"""Elimination of matchings without collision sensing; see docs/reference/matching-agents.md."""

from baselines.coded_matching.protocol import CodedMatching

__all__ = ["CodedMatching"]
