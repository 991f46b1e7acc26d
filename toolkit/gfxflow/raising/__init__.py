"""Machine code to LLVM IR, and that to a code object for another GPU."""
