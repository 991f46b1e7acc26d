"""Bytes to code objects: containers, ELF, metadata, kernel descriptors."""
