"""Two ways to run the job with the stand-in parser: in this process without Ray, and as the real command."""

import json
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from faceparse.run import engine, job, scheduler, session
from faceparse.run.units import Batch, Merge
from tests.conftest import COMMAND, wait_until
from tests.run import archive
from tests.run.hooks import stand_in


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """Not to be changed by a test."""
    return archive.mixed(tmp_path_factory.mktemp("mixed"))


@pytest.fixture
def inline(monkeypatch):
    """`job.index` with Ray's scheduler replaced by a loop. `.begun` lists the last run's files and shards."""

    class Loop:
        running, idle = (), True

        def __init__(self, context, plan, publish, most, elastic):
            self.engine, self.plan, self.publish, self.most = engine.Engine(context), plan, publish, most or 1

        def step(self):
            if unit := self.plan.take(self.most):
                outcome = self.engine.run(unit, engine.Pulse())
                if isinstance(unit, Merge):
                    return self.publish(unit, outcome)
                items, shard = (unit.items, "") if isinstance(unit, Batch) else ([unit.item], f"#{unit.number}")
                run.begun += [item.source.rpartition("/")[2] + shard for item in items]
                self.plan.complete(unit, outcome)

        def close(self):
            pass

    def run(inputs, output, shard_seconds=1, overrides=(), **options):
        run.begun = []
        return job.index(inputs, output, overrides=[f"shard_seconds={shard_seconds}", *overrides], **options)

    monkeypatch.setattr(engine, "Parser", stand_in.Parser)
    monkeypatch.setattr(scheduler, "Scheduler", Loop)
    monkeypatch.setattr(session, "local", lambda *_: nullcontext())
    return run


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
