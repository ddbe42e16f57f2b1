"""PARAGraph: a graph of lesions, in a frame that is anchored at the optic disc.

docs/models.md describes the method, and where we depart from the paper and its code.
"""

from fundusgraph.models.paragraph.model import PARAGraph

__all__ = ["PARAGraph"]
