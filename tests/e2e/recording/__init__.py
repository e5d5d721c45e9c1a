"""The recorder harms nothing and loses nothing."""
