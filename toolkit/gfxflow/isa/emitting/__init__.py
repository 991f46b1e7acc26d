"""The instructions that a patcher writes, for each generation."""
