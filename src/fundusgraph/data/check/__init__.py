"""Checking a dataset for missing and unusable files, copies and leaks."""
