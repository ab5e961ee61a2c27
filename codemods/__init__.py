"""The engine and the rules. Internal: only what `jaxfix.__all__` lists is public."""
