"""What a study will run, and the disk, time and memory that it needs. It changes no result."""
