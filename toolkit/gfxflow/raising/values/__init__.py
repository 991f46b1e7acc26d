"""Expressions as LLVM values."""
