"""The epoch loop, the training of grading models, checkpoints and prediction."""
