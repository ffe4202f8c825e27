"""How the documented accuracy figures are measured."""
