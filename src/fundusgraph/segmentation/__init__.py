"""The lesion, disc and fovea networks, and the findings that they give."""
