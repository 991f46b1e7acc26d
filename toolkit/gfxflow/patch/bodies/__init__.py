"""The code that stands for an edited instruction, with all that keeps its neighbours right."""
