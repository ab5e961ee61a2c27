"""The one way a file is refused."""


class SourceError(Exception):
    """A file cannot be read, parsed or written. The message is the cause; the caller names the file."""
