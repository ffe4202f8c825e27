"""Labelling and training of the shipped weights. The only importer of torch."""
