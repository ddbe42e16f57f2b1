"""Resolves the config files into a study: its tables, figures and runs."""
