"""Which registers a patch may take."""
