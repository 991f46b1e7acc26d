"""Functions, blocks, edges and loops."""
