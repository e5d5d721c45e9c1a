"""Installing and packaging."""
