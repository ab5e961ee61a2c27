"""What libraries do with the functions that they are given."""
