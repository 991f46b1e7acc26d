"""Code to instruction columns: generated tables, decoder, printer."""
