"""Instructions to functions, control-flow graphs, reaching values and liveness."""
