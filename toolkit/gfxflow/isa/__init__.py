"""Code to instruction columns: targets, generated tables, decoder, printer."""
