"""The rules that carry a project to a newer release."""
