"""Graph models for grading diabetic retinopathy from fundus photographs."""

__version__ = "0.1.0"
