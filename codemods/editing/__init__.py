"""Edits and fixes as data, and what builds and applies them."""
