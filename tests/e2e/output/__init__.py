"""What the commands print, and what scripts rely on."""
