"""Edits to a new code object: `texts/` assembles them, `registers/` and `routes/` find them room."""
