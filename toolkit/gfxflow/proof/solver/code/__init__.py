"""What the solver knows of an object before it follows any value."""
