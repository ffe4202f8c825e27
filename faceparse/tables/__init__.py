"""The index: its columns, how rows are committed, and how they are read."""
