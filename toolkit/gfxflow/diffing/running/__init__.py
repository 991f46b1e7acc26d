"""Runs two builds of a function on the same inputs, to look for a result that differs."""
