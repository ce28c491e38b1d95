"""From a loop nest written in Python to machine code."""
