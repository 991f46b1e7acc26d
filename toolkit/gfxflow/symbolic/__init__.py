"""What straight-line code computes: terms, truth tables, formulas and equivalence."""
