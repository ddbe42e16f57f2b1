"""Metrics, their intervals and tests, and the stored predictions that they are computed from."""
