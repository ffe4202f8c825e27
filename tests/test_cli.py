"""The command, with the shipped weights."""

import subprocess
import sys

import pytest

from tests.archive import by_name, rows
from tests.clips import SAMPLES

HEAVY = {"av", "cv2", "numba", "onnxruntime", "s3fs", "scipy"}


def imported_by(module):
    code = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_help_and_the_driver_import_little():
    assert not imported_by("faceparse.cli") & {*HEAVY, "numpy", "pyarrow", "pydantic", "ray"}
    assert not imported_by("faceparse.commands.index") & {*HEAVY, "ray"}


def test_the_sample_gives_the_same_rows_on_one_worker_and_on_two(command, tmp_path):
    for workers in (1, 2):
        arguments = "--output", f"index{workers}", "--workers", workers, "--set", "shard_seconds=1"
        done = command("index", SAMPLES, *arguments, cwd=tmp_path)
        assert done.returncode == 0 and "3 ok, 1 skipped" in done.stdout, done.stderr
    tables = rows(tmp_path / "index1")
    assert tables == rows(tmp_path / "index2")
    assert by_name(tmp_path / "index1")["astronaut.jpg"]["faces"] == 1
    assert [(track["first_frame"], track["last_frame"]) for track in tables["tracks"]] == [(0, 49), (50, 99)]
    assert [shot["first_frame"] for shot in tables["shots"]] == [0, 50]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["index", "missing.mp4", "-o", "out"], "missing.mp4: No such file"),
        (["index", "@missing.txt", "-o", "out"], "cannot read the list"),
        (["index", "gs://bucket/a", "-o", "out"], "only paths and s3://"),
        (["index", SAMPLES], "--output"),
        (["index", SAMPLES, "-o", SAMPLES / "README.md"], "cannot write to"),
        (["index", SAMPLES, "-o", "out", "--set", "shard_second=3"], "shard_seconds"),
        (["index", SAMPLES, "-o", "out", "--config", "paper"], "--model"),
        (["index", SAMPLES, "-o", "out", "--workers", "0"], "--workers"),
        (["status", "out"], "not a faceparse index"),
    ],
)
def test_what_cannot_start_says_why_in_one_line(command, tmp_path, arguments, cause):
    done = command(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("address", "cause"), [("127.0.0.1:9", "refused"), ("head", "HOST:PORT")])
def test_a_wrong_address_is_named_at_once(command, tmp_path, address, cause):
    done = command("index", SAMPLES, "-o", tmp_path, "--address", address)
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
