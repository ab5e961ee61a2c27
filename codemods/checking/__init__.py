"""What a rule is, what it is given and what it returns."""
