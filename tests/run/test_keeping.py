"""Rows are given up only for their successors, and an index that has lost some says so."""

import os
import shutil

import pytest

from faceparse.errors import FaceparseError
from faceparse.run import job
from faceparse.stages import detect
from faceparse.tables.index import open_index
from faceparse.tables.schemas import DETECTED
from faceparse.view.status import status
from tests.archive import by_name, film, photo, rows


def failing(error, when=lambda *_: True, otherwise=None):
    def call(*arguments):
        if when(*arguments):
            raise error
        return otherwise(*arguments)

    return call


def test_overwrite_keeps_the_index_when_ray_does_not_start(inline, mixed, tmp_path, monkeypatch):
    inline(mixed, tmp_path)
    before = rows(tmp_path)
    monkeypatch.setattr(job, "linked", failing(FaceparseError("cannot start Ray")))
    with pytest.raises(FaceparseError, match="cannot start Ray"):
        inline(mixed, tmp_path, overwrite=True)
    assert rows(tmp_path) == before


@pytest.mark.parametrize("left", ["nothing", "a note"])
def test_overwrite_keeps_the_index_when_the_disk_is_not_mounted(inline, mixed, tmp_path, left):
    inline(folder := shutil.copytree(mixed, tmp_path / "in"), tmp_path / "index")
    before = rows(tmp_path / "index")
    shutil.rmtree(folder), folder.mkdir()
    if left == "a note":
        (folder / "NOT_MOUNTED").write_text("mount the disk here")
    with pytest.raises(FaceparseError, match="not replaced"):
        inline(folder, tmp_path / "index", overwrite=True)
    assert rows(tmp_path / "index") == before


@pytest.mark.parametrize("fault", ["away", "unreadable"])
def test_a_partial_file_that_is_still_out_of_reach_keeps_its_rows(inline, tmp_path, monkeypatch, fault):
    video, play = film(tmp_path / "v.mp4"), detect.Detect._video
    (tmp_path / "list").write_text(str(video))
    with monkeypatch.context() as patch:
        late = failing(OSError(5, "Input/output error"), lambda _, task, span: task.result.shard >= 2, play)
        patch.setattr(detect.Detect, "_video", late)
        inline(f"@{tmp_path}/list", tmp_path / "index")
    before = rows(tmp_path / "index")
    assert [(row["status"], row["frames"], row["retry"]) for row in before["files"]] == [("partial", 50, True)]
    with monkeypatch.context() as patch:
        if fault == "away":
            video.rename(tmp_path / "away")
        else:
            patch.setattr(detect.Detect, "_video", failing(OSError(5, "Input/output error")))
        assert not inline(f"@{tmp_path}/list", tmp_path / "index").complete
    assert rows(tmp_path / "index") == before
    if fault == "away":
        (tmp_path / "away").rename(video)
    assert inline(f"@{tmp_path}/list", tmp_path / "index").files == {"ok": 1}


@pytest.mark.parametrize("harm", ["lost", "cut"])
@pytest.mark.parametrize("table", DETECTED)
def test_a_lost_or_cut_part_is_named_and_made_again(inline, mixed, tmp_path, table, harm):
    inline(mixed, tmp_path)
    before, part = rows(tmp_path), max((tmp_path / table).iterdir())
    part.unlink() if harm == "lost" else os.truncate(part, 100)
    with pytest.raises(FaceparseError, match=f"{table}/{part.name}"):
        open_index(tmp_path)
    assert part.name in status(tmp_path).damage
    inline(mixed, tmp_path)
    assert rows(tmp_path) == before and not status(tmp_path).damage


def test_a_programming_error_leaves_its_traceback_where_the_summary_says(inline, tmp_path, monkeypatch):
    monkeypatch.setattr(detect.Detect, "_still", failing(ZeroDivisionError("oops")))
    summary, log = (
        inline(photo(tmp_path / "a.png"), tmp_path / "index"),
        tmp_path / "index/_work/faceparse-tracebacks.log",
    )
    assert str(log) in str(summary) and "Traceback" in log.read_text() and "oops" in log.read_text()


def test_a_refusal_by_size_is_not_tried_again(inline, tmp_path, monkeypatch):
    monkeypatch.setattr("faceparse.media.errors.MAX_PIXELS", 1000)
    photo(tmp_path / "in/a.png"), film(tmp_path / "in/v.mp4", 3)
    inline(tmp_path / "in", tmp_path / "index")
    assert all("megapixels" in row["error"] and not row["retry"] for row in by_name(tmp_path / "index").values())
    assert not inline(tmp_path / "in", tmp_path / "index").indexed
