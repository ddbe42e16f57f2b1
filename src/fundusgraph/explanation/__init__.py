"""Explanations of trained models: analyses of lesion graphs, and Grad-CAM."""
