"""Finding, decoding, parsing and writing files."""
