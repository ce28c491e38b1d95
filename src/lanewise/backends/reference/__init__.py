"""Plain NumPy for every primitive: the oracle for the other backends, and their last fallback."""
