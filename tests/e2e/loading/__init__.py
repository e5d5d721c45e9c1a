"""The recorder gets into every kind of program, and binds each release of a library."""
