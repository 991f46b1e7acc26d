"""Generates the decoder's tables from LLVM, and checks the decoder against it."""
