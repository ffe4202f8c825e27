"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

from faceparse.cli import acting, indexing, looking, people  # noqa: F401  (each adds its commands)
from faceparse.cli.program import main

__all__ = ["main"]
