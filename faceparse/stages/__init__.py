"""What workers do to files. Each stage has its own tables, settings and commit record."""
