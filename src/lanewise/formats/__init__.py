"""File readers. Each translates a file into a `Model`, and nothing more."""
