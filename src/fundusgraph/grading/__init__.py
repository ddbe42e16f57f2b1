"""Grading new photographs with a trained model. docs/grading.md describes it."""

from fundusgraph.grading.command import grade
from fundusgraph.grading.intake import Reading
from fundusgraph.grading.results import Patient, Result, patients_of

__all__ = ["Patient", "Reading", "Result", "grade", "patients_of"]
