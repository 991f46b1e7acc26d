"""The solver's equations. They recur into one another, as values do through calls and frames."""
