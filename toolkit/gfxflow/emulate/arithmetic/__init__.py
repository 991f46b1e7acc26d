"""The operators of semantics/, on arrays."""
