"""Networks. Every model takes a `Batch` and returns an `Output`."""

from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.findings import Findings

__all__ = ["Batch", "Findings", "GradingModel", "ModelContext", "Output"]
