"""From the text of a patch to instructions that can stand at its site."""
