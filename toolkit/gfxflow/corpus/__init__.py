"""Many files to tables, and the comparison of two runs."""
