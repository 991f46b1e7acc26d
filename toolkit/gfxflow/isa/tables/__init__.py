"""The generated tables, and how they turn an encoding into operands and text."""
