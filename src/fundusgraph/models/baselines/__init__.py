"""The methods that the proposed models are compared with."""
