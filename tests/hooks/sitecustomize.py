"""Loaded by every process of a job under test, through PYTHONPATH: swaps in the stand-in detector and injects faults.

TEST_HOOKS names a folder. Each file or shard that a worker begins is logged there in `begun`, and `faults.json`
maps "NAME" or "NAME#SHARD" to what happens next: crash, hang, pause (until the file `go` exists), each also "-once".
"""

import importlib.machinery
import json
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["TEST_HOOKS"])


def _misbehave(name):
    with (FOLDER / "begun").open("a") as log:
        log.write(f"{name} {os.getpid()}\n")
    faults = json.loads((FOLDER / "faults.json").read_text())
    fault, _, once = faults.get(name, "").partition("-")
    if once:
        try:
            (FOLDER / f"spent-{name}").touch(exist_ok=False)
        except FileExistsError:
            return
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    while fault == "hang" or (fault == "pause" and not (FOLDER / "go").exists()):
        time.sleep(0.02)


def _watch(engine):
    attempt = engine.Engine._attempt

    def watched(self, item, raw, shard, *rest):
        _misbehave(item.source.rpartition("/")[2] + (f"#{shard.number}" if shard else ""))
        return attempt(self, item, raw, shard, *rest)

    engine.Engine._attempt = watched


def _use_stand_in(parser):
    import stand_in

    stand_in.install(parser)


class _Finder:
    def find_spec(self, name, path, target=None):
        if not (patch := {"faceparse.run.engine": _watch, "faceparse.vision.parser": _use_stand_in}.get(name)):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), patch(module))
        return spec


sys.meta_path.insert(0, _Finder())
