"""Runs machine code on the CPU: an interpreter of semantics/ on NumPy arrays of waves and lanes."""
