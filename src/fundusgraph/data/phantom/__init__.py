"""Drawn fundus phantoms with true masks. They exercise the pipeline and say nothing about eyes."""
