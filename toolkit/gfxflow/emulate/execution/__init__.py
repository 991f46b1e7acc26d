"""The state of running waves, and how they are stepped."""
