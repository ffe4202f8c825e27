"""The job on a cluster of several Ray nodes on this machine."""

import secrets
import subprocess
import sys

import pytest

from tests.archive import rows, upload
from tests.programs import ROOT, free_ports

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters on Linux only")


class Nodes:
    def __init__(self, process, environment, port):
        self.process, self.environment, self.dashboard = process, environment, f"http://127.0.0.1:{port}"
        self.address = process.stdout.readline().strip()

    def order(self, what):
        print(what, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture
def nodes(hooked, s3, tmp_path_factory):
    home, (port,) = tmp_path_factory.mktemp("home"), free_ports(1)
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0")  # or the dashboard asks cloud metadata hosts
    environment = hooked.environment | {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # bind loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    command = [sys.executable, ROOT / "tests/hooks/nodes.py", str(port)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, cwd=home, **pipes) as process:
        yield Nodes(process, environment, port)


def test_a_submitted_job_takes_up_a_new_node_and_outlives_a_killed_one(nodes, hooked, inline, mixed, s3, tmp_path):
    nodes.order("add")
    hooked.faults({"long.mp4#0": "hang-once", "long.mp4#1": "pause"})
    job = [sys.executable, ROOT / "jobs/index.py", upload(mixed, f"{s3}/in"), "--output", f"{s3}/index"]
    submit = [sys.executable, "-m", "ray.scripts.scripts", "job", "submit", "--address", nodes.dashboard, "--"]
    command = [*submit, *job, "--set", "shard_seconds=1"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    hooked.started.append(subprocess.Popen(command, env=nodes.environment, **streams))
    first = hooked.wait_for("long.mp4#0")
    nodes.order("add")
    assert hooked.wait_for("long.mp4#1") != first
    nodes.order("kill")
    hooked.resume()
    assert "8 ok, 1 failed, 1 skipped" in hooked.finish(hooked.started[0], status=1)
    assert [name for name, _ in hooked.begun()].count("long.mp4#0") == 2
    inline(f"{s3}/in", tmp_path / "clean")
    assert rows(f"{s3}/index") == rows(tmp_path / "clean")

    # /proc/self/cwd is another folder for each process, as a local path is for each machine.
    hooked.faults()
    before = rows(tmp_path / "clean")
    options = {"env": nodes.environment, "cwd": tmp_path, "status": 2}
    refusal = hooked.run(mixed, "-o", "/proc/self/cwd/clean", "--overwrite", "--address", nodes.address, **options)
    assert "does not share /proc/self/cwd/clean" in refusal
    assert not hooked.begun() and rows(tmp_path / "clean") == before
