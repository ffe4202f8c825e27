"""The local Ray: what it starts, where it listens and whom it calls."""

import ipaddress
import os
import re
import subprocess
import sys
import time

import psutil
import pytest

from tests.archive import film, photo
from tests.clips import drifting, write_video
from tests.programs import COMMAND, program, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at Linux's processes")
TAMING = "RAY_", "ORT_", "XDG_"


def is_loopback(address):
    address = ipaddress.ip_address(address)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def plain(environment, home):
    """As a user's shell has it: nothing that tames Ray or ONNX Runtime."""
    return {name: value for name, value in environment.items() if not name.startswith(TAMING)} | {"HOME": str(home)}


def test_it_listens_on_loopback_and_runs_no_services(hooked, tmp_path):
    (home := tmp_path / "home").mkdir()
    hooked.faults({"v.mp4#0": "pause"})
    driver = hooked.start(film(tmp_path / "v.mp4"), "-o", tmp_path / "index", env=plain(hooked.environment, home))
    hooked.wait_for("v.mp4#0")
    processes = [parent := psutil.Process(driver.pid), *parent.children(recursive=True)]
    sockets = [connection for process in processes for connection in process.net_connections()]
    assert any(connection.status == psutil.CONN_LISTEN for connection in sockets)
    assert all(is_loopback(connection.laddr.ip) for connection in sockets)
    scripts = [process.cmdline()[:3] for process in processes]
    assert not re.search(r"dashboard\.py|monitor\.py|agent\.py|Agent", str(scripts))
    hooked.resume()
    hooked.finish(driver)
    assert not list(home.glob(".ray/*"))


def test_it_contacts_nobody(tmp_path):
    """With the real models. Traced where only loopback exists, so that a failure of this test sends nothing either."""
    strace, isolate = program("strace"), [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    raise_loopback = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"  # SIOCSIFFLAGS, IFF_UP
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    trace = [strace, "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmmsg,bind", "-o", tmp_path / "trace"]
    job = [*COMMAND, "index", photo(tmp_path / "a.png"), film(tmp_path / "v.mp4", 5), "-o", tmp_path / "index"]
    command = [*isolate, sys.executable, "-c", raise_loopback, *trace, *job]
    subprocess.run(command, env=plain(os.environ, tmp_path), check=True, timeout=600)
    calls = (tmp_path / "trace").read_text(errors="replace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses and all(map(is_loopback, addresses)), addresses
    assert "htons(53)" not in calls
    assert not list(tmp_path.rglob("*onnxruntime*"))  # its telemetry queues events here, and sends them seconds later


def test_a_worker_has_one_busy_thread(tmp_path):
    """With the real models, whose libraries each choose a thread count."""
    video = write_video(tmp_path / "v.mp4", drifting(40, size=(960, 720), face_height=200))
    for number in range(200):
        (tmp_path / f"{number}.mp4").hardlink_to(video)
    with subprocess.Popen([*COMMAND, "index", tmp_path, "-o", tmp_path / "index", "--workers", "1"]) as driver:
        try:
            wait_until(lambda: list(tmp_path.glob("index/files/part-*"))[1:], 600)
            (worker,) = (p for p in psutil.Process(driver.pid).children(True) if p.name().startswith("ray::Worker"))

            def spent():
                return {thread.id: thread.user_time + thread.system_time for thread in worker.threads()}

            before, _, after = spent(), time.sleep(1), spent()
        finally:
            driver.terminate()
    busy = [after[thread] - before.get(thread, 0) for thread in after]
    assert max(busy) > 0.85 * sum(busy)


def test_the_library_call_can_be_repeated_and_uses_a_ray_that_is_there(hooked, tmp_path):
    code = """
import os, sys, tempfile, faceparse
from faceparse.run import local
before = dict(os.environ)
assert faceparse.index("a.png", "first").files == {"ok": 1} and "ray" not in sys.modules
assert not {"RAY_AUTH_TOKEN", "OMP_NUM_THREADS"} & (os.environ.keys() - before.keys())
with tempfile.TemporaryDirectory(dir="/tmp") as folder, local.started(1, 1, folder):
    import ray
    assert faceparse.index("a.png", "second").files == {"ok": 1} and ray.is_initialized()
"""
    photo(tmp_path / "a.png")
    subprocess.run([sys.executable, "-c", code], env=hooked.environment, cwd=tmp_path, check=True, timeout=300)
