"""Which code addresses get out of sight, and so become entries."""
