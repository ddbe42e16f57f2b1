"""DreamBooth generators, and the views that they add to single photographs."""
