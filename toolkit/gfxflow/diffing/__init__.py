"""Two builds compared: what moved, what changed, and by how much."""
