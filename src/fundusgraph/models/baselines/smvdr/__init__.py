"""SMVDR (Luo et al., AAAI 2025): dynamic selection among the tokens of several views."""

from fundusgraph.models.baselines.smvdr.model import SMVDR

__all__ = ["SMVDR"]
