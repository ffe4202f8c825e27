"""The mixture of trees, its inference kernels and the two kinds of part response."""
