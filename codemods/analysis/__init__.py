"""What the code means: scopes, qualified names, values, modules and calls."""
