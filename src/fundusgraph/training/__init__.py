"""One training loop for every model and device, and prediction."""
