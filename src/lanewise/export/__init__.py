"""A model as an object file and a C header, which need no runtime."""
