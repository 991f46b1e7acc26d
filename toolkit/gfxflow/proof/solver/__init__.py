"""The solver: it finds each site's destinations by asking only about what leads to the site."""
