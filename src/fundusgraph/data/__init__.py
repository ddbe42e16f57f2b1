"""From a dataset as its publisher ships it to a manifest, splits and an image cache."""
