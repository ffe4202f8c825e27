"""Keep numba's cache of kernels quick to load, and usable by many cold processes at once, damaged or read-only."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any


@cache
def guard() -> None:
    """Call before importing a module that has kernels."""
    import numba
    from numba.core import caching
    from numba.core.runtime import rtsys

    places = Path(__file__).parent / "__pycache__", Path(caching.AppDirs("numba", False).user_cache_dir)
    if not numba.config.CACHE_DIR and not any(map(_writable, places)):  # numba would refuse to import the kernels
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = str(_private_folder())

    files = caching.IndexDataCacheFile
    save, load_index, load_data = files.save, files._load_index, files._load_data

    def locked_save(self: Any, key: Any, data: Any) -> None:
        """Unlocked, two processes can give one file name to two signatures, and later run the wrong code."""
        from filelock import FileLock

        with suppress(OSError), FileLock(f"{self._index_path}.lock"):  # a full disk only costs compiling again
            overloads = self._load_index()
            if key not in overloads:  # numba writes the index first, which would point at a stale kernel meanwhile
                for stale in Path(self._cache_path).glob(self._data_name_pattern.replace("{number:d}", "*")):
                    if stale.name not in overloads.values():
                        stale.unlink()
            save(self, key, data)

    def missing_if_damaged(load: Any, missing: Any) -> Any:
        def tolerant(*arguments: Any) -> Any:
            try:
                return load(*arguments)
            except Exception:  # unpickling a cut file can raise nearly anything
                return missing()

        return tolerant

    def load_without_compiler(self: Any, signature: Any, target: Any) -> Any:
        """numba first readies its whole compiler, SciPy included, which takes longer than loading every kernel."""
        rtsys.initialize(target)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target)

    caching.Cache.load_overload = load_without_compiler
    files.save = locked_save
    files._load_index = missing_if_damaged(load_index, dict)
    files._load_data = missing_if_damaged(load_data, lambda: None)


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_folder() -> Path:
    """The cache holds code, so no other user may be able to write to it."""
    if not hasattr(os, "getuid"):  # Windows gives each user a temporary folder
        return Path(tempfile.gettempdir(), "faceparse-kernels")
    folder = Path(tempfile.gettempdir(), f"faceparse-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o077 else Path(tempfile.mkdtemp())
