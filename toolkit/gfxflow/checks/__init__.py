"""Descriptor diagnostics, occupancy, bitwise equivalence, build diffs."""
