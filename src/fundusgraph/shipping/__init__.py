"""Building the ready models that come with the package."""
