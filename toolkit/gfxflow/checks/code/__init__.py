"""Checks of the instructions themselves, along the proven control flow."""
