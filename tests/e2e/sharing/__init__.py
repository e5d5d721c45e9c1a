"""Sending a trace to a stranger, and opening a stranger's."""
