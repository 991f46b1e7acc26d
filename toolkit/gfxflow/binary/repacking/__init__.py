"""New code objects, back into what held the old ones."""
