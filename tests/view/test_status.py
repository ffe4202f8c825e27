import json
import time

import pytest

from faceparse.tables.index import ask
from faceparse.view import status as status_module
from faceparse.view.status import status
from tests.archive import photo
from tests.view.made import file_row, frame_row, track_row, write_part


def mixed(location):
    files = [
        file_row("/a.mp4", duration_s=5400.0, frames=3, faces=7),
        file_row("/b.ts", status="partial", error="truncated", duration_s=1800.0),
        file_row("/c.txt", "other", "skipped", frames=0),
        *(file_row(f"/\x1b[2J{n}.jpg", "image", "failed", error=f"{n} bytes short", frames=0) for n in range(5)),
    ]
    write_part(location, files=files, frames=[frame_row("/a.mp4", 1)] * 3, tracks=[track_row("/a.mp4", 0, 0, 1)])
    return write_part(location, files=[file_row("/d.jpg", "image", faces=2)], frames=[frame_row("/d.jpg", 5)])


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
def test_counts(request, place):
    found = status(mixed(f"{request.getfixturevalue(place)}/index"))
    assert found.files == {"ok": 2, "partial": 1, "failed": 5, "skipped": 1}
    assert (found.videos, found.images, found.video_hours) == (2, 1, 2)
    assert (found.frames, found.faces, found.tracks) == (5, 9, 1)
    assert (found.stage_ms["decode"], found.stage_ms["total"], found.timed_frames) == (2, 12, 4)
    assert [(one.files, one.cause) for one in found.failures] == [(5, "N bytes short"), (1, "truncated")]


def test_the_command_prints_names_as_text_and_json(tmp_path, command):
    printed = command("status", mixed(tmp_path)).stdout
    assert "5 failed: N bytes short" in printed
    assert r"/\x1b[2J0.jpg" in printed
    assert json.loads(command("status", tmp_path, "--json").stdout)["faces"] == 9


def test_a_large_index_is_timed_from_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(status_module, "_MOST_TIMED_FRAMES", 1)
    found = status(mixed(tmp_path))
    assert (found.stage_ms["decode"], found.timed_frames) == (2, 2)


def test_an_empty_index_with_a_job_running(tmp_path):
    write_part(tmp_path)
    progress = {"time": time.time(), "files_done": 3, "files_found": 9, "frames_per_s": 800.4, "seconds_left": 61}
    (tmp_path / "_work/faceparse-progress.json").write_text(json.dumps(progress | {"workers": 2}))
    assert "3 of 9 files, 800 frames a second on 2 workers, 0:01:01 left" in str(status(tmp_path))


def test_a_part_replaced_meanwhile_is_no_error(inline, tmp_path):
    inline(source := photo(tmp_path / "a.png"), tmp_path / "index")
    changes = [3]

    def count(index):
        if changes:
            inline(photo(source, changes.pop()), tmp_path / "index")
        return index.faces.count_rows()

    assert ask(tmp_path / "index", count) == 3


def test_a_missing_index_is_one_line_and_a_damaged_one_is_named(tmp_path, command):
    done = command("status", tmp_path / "none")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    (cut := max((mixed(tmp_path) / "files").iterdir())).write_bytes(b"not Parquet")
    done = command("status", tmp_path)
    assert done.returncode == 1 and f"such as files/{cut.name}" in done.stdout
