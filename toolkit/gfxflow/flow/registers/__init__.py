"""Which registers hold a value where: liveness, reaching definitions and dataflow."""
