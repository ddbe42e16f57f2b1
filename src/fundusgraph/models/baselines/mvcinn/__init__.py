"""MVCINN (Luo et al., AAAI 2023), and our approximation of its successor LFMVDR."""

from fundusgraph.models.baselines.mvcinn.model import LFMVDR, MVCINN

__all__ = ["LFMVDR", "MVCINN"]
