"""The rule of each operation. It sees operands with their modifiers and banks applied."""
