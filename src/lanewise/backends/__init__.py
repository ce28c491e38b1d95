"""The backends. They know neither the file formats nor each other."""
