"""How control gets from a site to its patch, and back."""
