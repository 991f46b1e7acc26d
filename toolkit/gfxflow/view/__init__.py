"""Graphs and tables to SVG, HTML and plots."""
