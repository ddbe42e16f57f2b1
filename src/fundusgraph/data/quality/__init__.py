"""Measuring a picture's quality, and degrading pictures to train the quality check."""
