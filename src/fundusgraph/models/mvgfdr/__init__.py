"""MVGFDR: "Learning to Fuse and Reconstruct Multi-View Graphs for Diabetic Retinopathy Grading".

Equation numbers and symbols are the paper's: K views, N tokens, C channels and M nodes.
docs/models.md says how we read what it leaves open.
"""

from fundusgraph.models.mvgfdr.model import MVGFDR

__all__ = ["MVGFDR"]
