"""Compile kernels once, and keep them where any number of processes can load them safely.

numba's own cache does not notice a change in a file that a kernel calls, is raced by processes that start together,
and readies the whole compiler before it loads anything. This one serves faceparse's kernels only, and leaves numba as
it is for the rest of the program.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
SOURCES = Path(__file__).parent.parent


def kernel(**options: Any) -> Callable[[Function], Function]:
    """As numba's `njit`, with the cache."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
        dispatcher._cache = _Cache(f"{function.__module__}.{function.__qualname__}")
        return dispatcher

    return decorate


def inner(allocates: bool = False, **options: Any) -> Callable[[Function], Callable[..., Any]]:
    """For a function that only kernels call. It is stored as a part of them, and needs no way in from Python.

    Unless it allocates, it counts no references to its arrays, which takes an atomic step each time.
    """
    return numba.njit(_nrt=allocates, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def _places() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "faceparse")
    yield SOURCES / "__pycache__/kernels"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "faceparse")  # noqa: PTH111
    with suppress(OSError):
        (private := Path(tempfile.gettempdir(), f"faceparse-kernels-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        if (status := private.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:  # the cache holds code
            yield private


@cache
def _stamp() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    for path in sorted(SOURCES.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _Cache(NullCache):
    """One file for each kernel, signature and processor, which appears whole or not at all."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()[:16]
        return f"{self._name}.{key}.{_stamp()}"

    def load_overload(self, signature: Any, target: Any) -> Any:
        for folder in _places():
            with suppress(Exception):  # missing or damaged: unpickling a cut file can raise nearly anything
                content = (folder / self._file_name(signature, target.codegen())).read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    rtsys.initialize(target)
                    return compiler.CompileResult._rebuild(target, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        content, name = serialize.dumps(compiled._reduce()), self._file_name(signature, compiled.codegen)
        for folder in _places():
            with suppress(OSError):  # a full disk only costs compiling again
                folder.mkdir(parents=True, exist_ok=True)
                for stale in folder.glob(f"{name.rpartition('.')[0]}.*"):
                    stale.unlink(missing_ok=True)
                (unfinished := folder / f".{os.urandom(8).hex()}").write_bytes(
                    hashlib.sha256(content).digest() + content
                )
                unfinished.replace(folder / name)
                return
