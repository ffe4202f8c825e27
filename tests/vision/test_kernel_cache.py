"""The kernels' cache: raced, damaged, read-only and outdated."""

import os
import subprocess
import sys
from pathlib import Path

KERNEL = """from faceparse.vision.kernels.cache import kernel
from callee import times
@kernel()
def twice(x):
    return times(x)
"""
CALLEE = "from faceparse.vision.kernels.cache import kernel\n@kernel()\ndef times(x):\n    return x * {}\n"
USE = """
import pathlib, sys
import numpy as np
from faceparse.vision.kernels import cache
cache.SOURCES = pathlib.Path.cwd()
from caller import twice
print(max(twice(np.dtype(kind).type(3)) for kind in sys.argv[1:]), sum(twice.stats.cache_hits.values()))
"""
KINDS = "int64", "float32", "float64"


def answers(folder, *processes, factor=2, **environment):
    """Each process's result, and how many kernels it found in the cache."""
    (folder / "caller.py").write_text(KERNEL), (folder / "callee.py").write_text(CALLEE.format(factor))
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | environment
    running = [
        subprocess.Popen([sys.executable, "-Bc", USE, *kinds], cwd=folder, env=environment, stdout=subprocess.PIPE)
        for kinds in processes
    ]
    return [tuple(map(float, process.communicate()[0].split())) for process in running]


def test_cold_processes_at_once_then_damage(tmp_path):
    assert answers(tmp_path, *([kind] for kind in KINDS)) == [(6, 0)] * 3
    assert answers(tmp_path, KINDS) == [(6, 3)]
    for path in (tmp_path / "__pycache__/kernels").iterdir():
        path.write_bytes(path.read_bytes()[:400])
    assert [answers(tmp_path, KINDS[:1]) for _ in range(2)] == [[(6, 0)], [(6, 1)]]


def test_a_change_in_a_file_that_a_kernel_calls_is_noticed(tmp_path):
    assert [answers(tmp_path, KINDS[:1], factor=factor) for factor in (2, 5, 5)] == [[(6, 0)], [(15, 0)], [(15, 1)]]


def test_neither_the_install_nor_the_home_folder_can_be_written(tmp_path):
    (blocker := tmp_path / "__pycache__").touch()  # stops root too, which permissions do not
    places = {"HOME": str(blocker), "XDG_CACHE_HOME": str(blocker), "TMPDIR": str(tmp_path)}
    assert [answers(tmp_path, KINDS[:1], **places) for _ in range(2)] == [[(6, 0)], [(6, 1)]]


def test_no_kernel_is_left_to_compile_in_a_frames_time():
    code = """
from faceparse.picture import Picture
from faceparse.settings import load_settings
from faceparse.vision.kernels import cache
from faceparse.vision.parser import Parser
from tests.clips import drifting, portrait
(parser := Parser(load_settings())).warm_up()
tracker, late = parser.tracker(), []
cache._Cache.load_overload = lambda self, *_: late.append(self._name)
assert len(parser.still(Picture.from_rgb(portrait()).turned(1)).faces) == 1
for n, rgb in enumerate(drifting(40)):
    tracker.push(Picture.from_rgb(rgb), n / 25, n)
assert tracker.finish() and not late, late
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
