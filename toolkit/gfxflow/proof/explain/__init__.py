"""What the solver knows, put for a reader: evidence, known values and their wording."""
