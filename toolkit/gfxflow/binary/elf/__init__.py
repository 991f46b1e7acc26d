"""One code object's ELF file: sections, symbols, relocations, metadata and source lines."""
