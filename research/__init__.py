"""Training, evaluation and the papers' experiments. Not part of the wheel: the scripts in jobs/ start them."""
