"""Errors, safe writes and stored formats. Imports only the standard library."""
