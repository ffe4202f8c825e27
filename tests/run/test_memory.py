"""Lack of memory is the machine's fault, and not the file's."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.archive import by_name
from tests.clips import write_video
from tests.programs import ROOT

# The driver shares the worker's process here, so the limit holds only while the worker has the file.
STARVED = """
import resource, sys, psutil, faceparse
from faceparse.run.engine import Engine
from tests.running import without_ray

def starved(*arguments, attempt=Engine._attempt):
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (spare_mb << 20), -1))
    try:
        return attempt(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))

with without_ray():
    faceparse.index(sys.argv[1], sys.argv[2] + "-warm")
    Engine._attempt = starved
    for spare_mb in 20, 60, 100, 160, 240:
        faceparse.index(sys.argv[3], f"{sys.argv[2]}{spare_mb}")
"""


@pytest.mark.parametrize("name", ["v.mp4", "p.png"])
def test_a_sound_8k_file_is_never_damaged_for_good(tmp_path, name):
    for folder, size in ("small", (64, 64)), ("large", (4320, 7680)):
        (tmp_path / folder).mkdir()
        frame = np.zeros((*size, 3), np.uint8)
        if name == "p.png":
            Image.fromarray(frame).save(tmp_path / folder / name)
        else:
            write_video(tmp_path / folder / name, [frame] * 4, options={"preset": "ultrafast"})
    command = [sys.executable, "-c", STARVED, tmp_path / "small", tmp_path / "index", tmp_path / "large"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    files = [by_name(tmp_path / f"index{spare_mb}")[name] for spare_mb in (20, 60, 100, 160, 240)]
    assert {(row["error"], row["retry"]) for row in files} - {(None, False)} == {("not enough memory", True)}
