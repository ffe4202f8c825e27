#!/usr/bin/env python3
"""Install faceparse into .venv, then run it. Needs only Python 3.11 or later.

python quickstart.py                  index samples/ into sample-index/
python quickstart.py test [ARG...]    run the tests; the arguments go to pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str) -> None:
    if status := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install(target: str) -> None:
    """Does nothing if this was installed before, from the same pins and at the same place."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{hashlib.sha256(recipe + os.fsencode(ROOT / target)).hexdigest()[:16]}"
    if stamp.exists() and PYTHON.exists():
        return
    if not PYTHON.exists() or not any(VENV.glob("installed-*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing into {VENV} ...", flush=True)
    run("pip", "install", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt", "-e", target)
    stamp.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"faceparse needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    if sys.argv[1:2] == ["test"]:
        install(".[test,train]" if os.environ.get("FACEPARSE_CI") else ".[test]")
        run("pytest", *sys.argv[2:])
    elif sys.argv[1:]:
        sys.exit(__doc__)
    else:
        install(".")
        print("Indexing samples/. The first run also compiles the kernels.", flush=True)
        run("faceparse", "index", "samples", "--output", "sample-index", "--overwrite")
        run("faceparse", "status", "sample-index")
        print(f"\nFor your own files: {PYTHON.with_name('faceparse')} index FOLDER --output INDEX")


if __name__ == "__main__":
    main()
