"""The sequences that the hardware does not interlock, as data."""
