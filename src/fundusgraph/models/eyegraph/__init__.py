"""EyeGraph: one graph of lesions for all the views of an eye. It is ours, and in neither paper.

docs/models.md describes it.
"""

from fundusgraph.models.eyegraph.model import EyeGraph

__all__ = ["EyeGraph"]
