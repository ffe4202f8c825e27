"""`python -m faceparse` is the `faceparse` command."""

from faceparse.cli import main

main(prog_name="faceparse")
