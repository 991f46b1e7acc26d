"""The failures that gfxflow expects."""


class Error(Exception):
    """Bad input or a request that cannot be met. The message names the file, place and cause."""


class FormatError(Error):
    """A file is damaged, or is not what it has to be."""


class UnsupportedError(Error):
    """The input is well formed, but of a kind that gfxflow does not handle."""


class SelectionError(Error):
    """A target, function or address matches nothing, or more than one thing."""
