"""The compiled loops of the tree search."""
