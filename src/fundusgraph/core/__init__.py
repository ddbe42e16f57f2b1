"""Errors, atomic writes, locks and stored formats. Only `locks` needs a third-party library."""
