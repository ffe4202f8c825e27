"""The real command on Ray, with its processes killed, hung and interrupted."""

import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.archive import by_name, film, photo, rows
from tests.programs import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def clean(inline, mixed, tmp_path):
    inline(mixed, tmp_path / "clean")
    return rows(tmp_path / "clean")


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(alive, processes)), 60)


def test_lost_workers_lose_and_double_no_row(hooked, mixed, clean, tmp_path):
    hooked.faults({"long.mp4#2": "crash-once", "3.png": "crash-once"})
    hooked.run(mixed, "-o", tmp_path / "index", "--workers", 3, status=1)
    assert [name for name, _ in hooked.begun()].count("long.mp4#2") == 2
    assert rows(tmp_path / "index") == clean


def test_the_driver_is_killed_and_interrupted_at_several_points(hooked, mixed, clean, tmp_path):
    arguments = mixed, "-o", tmp_path / "index", "--workers", 1
    for point, stop in (("long.mp4#1", signal.SIGKILL), ("long.mp4#2", signal.SIGINT), ("long.mp4#3", signal.SIGKILL)):
        hooked.faults({point: "hang"})
        driver = hooked.start(*arguments)
        hooked.wait_for(point)
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(stop)
        output = hooked.finish(driver, 130 if stop == signal.SIGINT else -stop)
        assert stop != signal.SIGINT or ("same command again to resume" in output and "Traceback" not in output)
        assert gone(children)
        rows(tmp_path / "index")
    hooked.faults()
    hooked.run(*arguments, status=1)
    assert [name for name, _ in hooked.begun() if "#" in name] == ["long.mp4#3"]
    assert rows(tmp_path / "index") == clean


def test_a_hung_or_crashing_still_costs_that_file_only(hooked, tmp_path):
    for name in "abcde":
        photo(tmp_path / f"in/{name}.png")
    hooked.faults({"b.png": "hang", "d.png": "crash"})
    arguments = tmp_path / "in", "-o", tmp_path / "index", "--set", "stall_seconds=2"
    hooked.run(*arguments, status=1)
    files = by_name(tmp_path / "index")
    assert [row["status"] for row in files.values()] == ["ok", "failed", "ok", "failed", "ok"]
    assert "hung" in files["b.png"]["error"] and "died" in files["d.png"]["error"]
    hooked.faults()
    hooked.run(*arguments)
    assert sorted(name for name, _ in hooked.begun()) == ["b.png", "d.png"]


def test_a_hung_shard_keeps_the_frames_before_it(hooked, tmp_path):
    hooked.faults({"v.mp4#2": "hang"})
    hooked.run(film(tmp_path / "v.mp4"), "-o", tmp_path / "index", "--set", "stall_seconds=2", status=1)
    tables = rows(tmp_path / "index")
    assert [(row["status"], row["frames"], row["retry"]) for row in tables["files"]] == [("partial", 50, True)]
    assert [row["frame"] for row in tables["frames"]] == list(range(50))


def test_one_video_uses_every_worker_and_a_second_job_is_refused(hooked, tmp_path):
    hooked.faults({f"v.mp4#{number}": "pause" for number in range(4)})
    arguments = film(tmp_path / "v.mp4"), "-o", tmp_path / "index", "--workers", 2
    first = hooked.start(*arguments)
    assert hooked.wait_for("v.mp4#0") != hooked.wait_for("v.mp4#1")
    refusal = hooked.run(*arguments, "--overwrite", status=2)
    assert refusal == f"faceparse: another job is writing to {tmp_path / 'index'}\n"
    hooked.resume()
    assert "1 ok" in hooked.finish(first)


@pytest.mark.parametrize("service", ["raylet", "gcs_server"])
def test_a_dead_ray_is_status_2_and_one_line(hooked, tmp_path, service):
    hooked.faults({"v.mp4#1": "hang"})
    driver = hooked.start(film(tmp_path / "v.mp4"), "-o", tmp_path / "index")
    hooked.wait_for("v.mp4#1")
    children = psutil.Process(driver.pid).children(recursive=True)
    next(child for child in children if child.name() == service).kill()
    (line,) = (line for line in hooked.finish(driver, 2).splitlines() if "frames a second" not in line)
    assert line.startswith("faceparse: ") and "again to resume" in line and gone(children)


def test_a_full_disk_under_the_log_is_status_2(hooked, tmp_path):
    with Path("/dev/full").open("w") as full:
        assert hooked.start(photo(tmp_path / "a.png"), "-o", tmp_path / "index", stdout=full).wait(120) == 2


def test_a_long_tmpdir_works_and_no_session_folder_is_left(hooked, tmp_path):
    (long := tmp_path / ("scratch-" * 12)).mkdir()
    hooked.faults({"a.png": "pause"})
    driver = hooked.start(
        photo(tmp_path / "a.png"), "-o", tmp_path / "index", env=hooked.environment | {"TMPDIR": str(long)}
    )
    (session,) = (
        flag for flag in psutil.Process(hooked.wait_for("a.png")).parent().cmdline() if "--temp_dir=" in flag[:11]
    )
    hooked.resume()
    hooked.finish(driver)
    assert not Path(session.partition("=")[2]).exists() and not list(long.iterdir())
