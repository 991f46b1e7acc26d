"""The solver's values, and what an instruction does to them."""
