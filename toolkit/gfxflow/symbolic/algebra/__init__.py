"""Terms, their normal form and their text."""
