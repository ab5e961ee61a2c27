"""The rules, and the terms they share with the pipeline."""
