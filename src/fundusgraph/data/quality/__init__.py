"""What can be measured of a picture's quality, and ways to spoil one on purpose."""
