"""Fixtures that run a job: in this process on a model of Ray, or as the real command with hooks."""

import itertools
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import faceparse
from faceparse.run import engine, job, workers
from faceparse.storage.disk import Disk
from faceparse.vision import parser
from tests import archive
from tests.hooks import stand_in
from tests.programs import COMMAND, wait_until


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """Not to be changed by a test."""
    return archive.mixed(tmp_path_factory.mktemp("mixed"))


class ModelOfRay:
    """Runs one call at a time. An actor keeps its CPU for good, and a call that can get none waits."""

    def __init__(self, cpus, choose):
        self.cpus, self.choose, self.context, self.queue, self.actors = cpus, choose, None, [], set()

    def send(self, order, *details):
        if order == "submit":
            self.queue.append(details)
        elif order == "dismiss":
            self.actors.discard(details[0])
            self.queue = [call for call in self.queue if call[0] not in details[1]]
        else:
            self.context = order

    def receive(self, wait_s):
        yield "cpus", 0, self.cpus
        firsts = {call[:1] if call[1] is None else call[1]: call for call in reversed(self.queue)}.values()
        if not (ready := [call for call in firsts if call[1] in self.actors or len(self.actors) < self.cpus]):
            return time.sleep(0.001)
        self.queue.remove(call := self.choose(ready))
        self.actors |= {call[1]} - {None}
        for news in (workers.run_stateless if call[1] is None else workers.Worker().run)(self.context, *call[2:]):
            yield "news", call[0], news


@contextmanager
def without_ray(choose=min):
    """Yields a list, to which each file and shard is added as it is begun."""
    begun, attempt = [], engine.Engine._attempt

    def watched(self, item, raw, shard, *rest):
        begun.append(item.source.rpartition("/")[2] + (f"#{shard.number}" if shard else ""))
        return attempt(self, item, raw, shard, *rest)

    @contextmanager
    def linked(address, cpus, most_useful):
        yield ModelOfRay(cpus or 1, choose)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "linked", linked)
        patch.setattr(engine.Engine, "_attempt", watched)
        patch.setattr("faceparse.tables.snapshot._COMMIT_S", 0)
        patch.setattr("os.fsync", lambda descriptor: None)
        yield begun


@pytest.fixture
def begun():
    """Jobs run in this process, with the real models."""
    with without_ray() as names:
        yield names


@pytest.fixture
def inline(begun, monkeypatch):
    """`faceparse.index` in this process, with the stand-in detector. `.begun` lists the last run's files and shards."""

    def run(inputs, output, shard_seconds=1, overrides=(), **options):
        begun.clear()
        try:
            return faceparse.index(inputs, output, overrides=[f"shard_seconds={shard_seconds}", *overrides], **options)
        finally:
            run.begun = list(begun)

    stand_in.install(parser, monkeypatch.setattr)
    return run


class Killed(BaseException):
    pass


def survives(changes, run):
    """Whether `run` ends within so many changes. After them nothing more reaches the disk, as after SIGKILL."""
    count, lock = itertools.count(), threading.Lock()

    def mortal(change):
        def call(*arguments):
            with lock:
                if next(count) >= changes:
                    raise Killed
                return change(*arguments)

        return call

    delete = mortal(Disk.delete)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Disk, "writing", mortal(Disk.writing))
        patch.setattr(Disk, "move", mortal(Disk.move))
        patch.setattr(Disk, "delete", lambda self, locations: [delete(self, [location]) for location in locations])
        try:
            run()
        except Killed:
            return False
    return True


class Hooked:
    """The command, with hooks/sitecustomize.py in each of its processes."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.faults()

    @property
    def environment(self):
        return os.environ | {"TEST_HOOKS": str(self.folder), "PYTHONPATH": str(Path(__file__).with_name("hooks"))}

    def faults(self, faults=None):
        (self.folder / "faults.json").write_text(json.dumps(faults or {}))
        (self.folder / "begun").write_text("")

    def begun(self):
        """Each file or shard begun since the last call of `faults`, with its worker's process id."""
        return [tuple(line.rsplit(" ", 1)) for line in (self.folder / "begun").read_text().splitlines()]

    def wait_for(self, name):
        return int(wait_until(lambda: dict(self.begun()).get(name)))

    def resume(self):
        (self.folder / "go").touch()

    def start(self, *arguments, **options):
        command = [*COMMAND, "index", "--set", "shard_seconds=1", *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(subprocess.Popen(command, **{"env": self.environment} | streams | options))
        return self.started[-1]

    def run(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    @staticmethod
    def finish(process, status=0):
        output = process.communicate(timeout=300)[0]
        assert process.returncode == status, output
        return output


@pytest.fixture
def hooked(tmp_path_factory):
    command = Hooked(tmp_path_factory.mktemp("hooks"))
    yield command
    for process in command.started:
        process.kill()
        process.communicate()
