"""How values differ between the lanes of a wave."""
