"""Real frameworks from PyPI, and NVIDIA's real driver, where there is no GPU."""
