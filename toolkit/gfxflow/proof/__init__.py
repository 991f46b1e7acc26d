"""Values to call targets, link provenance, protected addresses and relocation."""
