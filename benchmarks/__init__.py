"""Speed as ratios of interleaved runs, which carry over between machines better than times."""
