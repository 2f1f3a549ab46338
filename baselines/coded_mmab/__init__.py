"""The protocol `coded-mmab`; see docs/reference/coded-mmab.md for its formulas and terms."""

from baselines.coded_mmab.protocol import CodedMMAB

__all__ = ["CodedMMAB"]
