"""What a runtime does: loading, passing arguments, and setting waves up."""
