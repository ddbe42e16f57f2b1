"""Networks. Every model takes a `Batch` and returns an `Output`."""

from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output

__all__ = ["Batch", "GradingModel", "ModelContext", "Output"]
