"""Checking a dataset for missing and unusable files, copies and leaks."""

from fundusgraph.data.check.audit import Audit, check_dataset

__all__ = ["Audit", "check_dataset"]
