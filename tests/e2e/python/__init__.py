"""Python's frames, last words and notebooks."""
