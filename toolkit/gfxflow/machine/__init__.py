"""What each GPU is: targets and their traits, registers, the ABI, the descriptor, operations."""
