"""Pictures in, faces out. Knows no files and no Ray."""
