"""Real mistakes get their culprit and their reason."""
