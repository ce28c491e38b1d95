"""The backend contract, placement, the arena, and the cache of traces and plans."""
