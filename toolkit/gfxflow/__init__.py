"""Graphs, proofs and tables from AMD GPU machine code."""

from gfxflow.errors import Error

__all__ = ["Error"]
