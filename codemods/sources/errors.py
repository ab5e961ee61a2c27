"""The one way a file is refused."""


class SourceError(Exception):
    """A file cannot be read, parsed or written. The message is the cause; the caller names the file."""


class CellError(SourceError):
    """Changed code does not fit back into its cells. The message is a clause about the fix."""
