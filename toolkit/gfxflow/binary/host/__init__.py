"""The host's side of a library: which of its functions launch which kernel."""
