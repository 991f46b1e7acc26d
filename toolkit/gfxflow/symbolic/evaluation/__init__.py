"""Straight-line code carried out on terms, for one work-item."""
