"""Development tools: the table generator, conformance checks and the corpus cache."""
