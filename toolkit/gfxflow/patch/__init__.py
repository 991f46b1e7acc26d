"""Edits to a new code object, which is proved and checked before anyone sees it."""
