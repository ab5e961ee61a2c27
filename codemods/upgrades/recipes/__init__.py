"""Changes of an API as data: reading, matching and writing them. docs/recipes.md gives the format."""
