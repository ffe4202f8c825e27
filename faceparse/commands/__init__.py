"""One module for each command that writes an index or acts on it. Each is also a library call."""
