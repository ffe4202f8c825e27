"""Numba's cache, raced, damaged and read-only."""

import os
import subprocess
import sys

KERNEL = "import numba\n@numba.njit(cache=True)\ndef twice(x):\n    return x + x\n"
USE = """
import os, sys, time
import numpy as np
from faceparse.run import compile_cache
compile_cache.__file__ = os.path.abspath("kernel.py")
compile_cache.guard()
from numba.core.caching import IndexDataCacheFile as Files
save_index = Files._save_index
Files._save_index = lambda *given: (time.sleep(0.4), save_index(*given))  # holds the race's window open
from kernel import twice
for kind in sys.argv[1:]:
    assert twice(np.dtype(kind).type(3)) == 6
print(sum(twice.stats.cache_hits.values()))
"""
KINDS = "int64", "float32", "float64"


def cache_hits(folder, *processes, **environment):
    (folder / "kernel.py").exists() or (folder / "kernel.py").write_text(KERNEL)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | environment
    running = [
        subprocess.Popen([sys.executable, "-c", USE, *kinds], cwd=folder, env=environment, stdout=subprocess.PIPE)
        for kinds in processes
    ]
    return [int(process.communicate()[0]) for process in running]


def test_cold_processes_at_once_then_damage(tmp_path):
    assert cache_hits(tmp_path, *([kind] for kind in KINDS)) == [0, 0, 0]
    assert cache_hits(tmp_path, KINDS) == [3]
    for pattern in ("*.nbc", "*.nbi"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:40])
        assert cache_hits(tmp_path, KINDS[:1]) == [0]
    assert cache_hits(tmp_path, KINDS[:1]) == [1]


def test_neither_the_install_nor_the_home_folder_can_be_written(tmp_path):
    blocker = tmp_path / "__pycache__"
    blocker.touch()  # stops root too, which permissions do not
    places = {"HOME": str(blocker), "XDG_CACHE_HOME": str(blocker), "TMPDIR": str(tmp_path)}
    assert [cache_hits(tmp_path, KINDS[:1], **places) for _ in range(2)] == [[0], [1]]
