"""Builds the catalogue of JAX's names from its released archives. See docs/catalogue.md."""
