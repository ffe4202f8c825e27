"""What the job writes, and what a second run does."""

import json
import os
import shutil
import sys
import tracemalloc

import duckdb
import pandas as pd
import pytest

from faceparse.errors import FaceparseError
from faceparse.run import job
from faceparse.stages import detect
from faceparse.tables import staging
from faceparse.tables.index import open_index
from faceparse.tables.schemas import DETECTED, SCHEMAS
from faceparse.vision import cutter
from faceparse.vision.faces import FACE
from faceparse.vision.models import Models
from tests.archive import by_name, film, photo, plain_read, rows

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names")


def test_every_file_is_accounted_for(inline, mixed, tmp_path):
    summary = inline(mixed, tmp_path)
    files = by_name(tmp_path)
    assert summary.files == {"ok": 8, "skipped": 1, "failed": 1} and not summary.complete
    assert (files["2-empty.jpg"]["status"], files["2-empty.jpg"]["error"]) == ("failed", "the file is empty")
    assert [files[f"{n}.png"]["faces"] for n in range(6)] == [0, 1, 2, 0, 1, 2]
    video = files["long.mp4"]
    assert [video[key] for key in ("kind", "width", "height", "frames", "faces")] == ["video", 96, 64, 100, 120]
    assert video["duration_s"] == pytest.approx(4)
    assert [path.name for path in (tmp_path / "_work").iterdir() if path.name != "lock"] == []


def test_a_face_row_holds_what_the_parser_gave(inline, tmp_path):
    inline(photo(tmp_path / "a.png"), tmp_path / "index")
    (face,) = rows(tmp_path / "index")["faces"]
    assert [face[key] for key in ("x", "y", "width", "height", "track_id", "stage")] == [4, 8, 16, 16, None, "detect"]
    assert [face[key] for key in ("yaw_deg", "pitch_deg", "roll_deg")] == [10, None, 30]
    assert (face["landmarks_x"], face["landmarks_y"]) == (list(range(4, 72)), list(range(8, 76)))
    assert (face["visibility"]["left_upper_contour"], face["visibility"]["right_brow"]) == (0, 1)
    (frame,) = plain_read(tmp_path / "index", "frames").to_pylist()
    assert frame["decode_ms"] > 0 and frame["total_ms"] == pytest.approx(frame["decode_ms"])


@pytest.mark.parametrize("cut", [50, 60])  # on a seam, and within a shard
def test_shards_join_into_the_rows_of_one_pass(inline, tmp_path, cut):
    video = film(tmp_path / "v.mp4", cut=cut)
    inline(video, tmp_path / "whole", shard_seconds=1000)
    inline(video, tmp_path / "split")
    assert len(inline.begun) == 5
    whole, split = rows(tmp_path / "whole"), rows(tmp_path / "split")
    for face in whole["faces"] + split["faces"]:
        del face["stage"]  # a shard starts with Face-Detect
    split["files"][0]["made_with"] = whole["files"][0]["made_with"]
    assert split == whole
    assert [(shot["first_frame"], shot["last_frame"]) for shot in split["shots"]] == [(0, cut - 1), (cut, 99)]
    assert [(track["first_frame"], track["last_frame"]) for track in split["tracks"]][:2] == [(0, 49), (10, 29)]


def test_state_does_not_leak_between_files(inline, tmp_path):
    shutil.copy(film(tmp_path / "a.mp4", 20), tmp_path / "b.mp4")
    inline([tmp_path / "a.mp4", tmp_path / "b.mp4"], tmp_path / "index")
    faces = [face | {"source": None} for face in rows(tmp_path / "index")["faces"]]
    assert faces[:30] == faces[30:]


@pytest.mark.parametrize("photos", [0, 1])
def test_tables_without_rows_open_everywhere(inline, tmp_path, photos):
    (tmp_path / "in").mkdir()
    for _ in range(photos):
        photo(tmp_path / "in/a.png", faces=0)
    inline(tmp_path / "in", tmp_path / "index")
    for table in DETECTED:
        schema, folder = SCHEMAS[table], tmp_path / "index" / table
        assert list(pd.read_parquet(folder).columns) == schema.names
        assert duckdb.read_parquet(f"{folder}/*.parquet").columns == schema.names
        assert getattr(open_index(tmp_path / "index"), table).count_rows() == photos * (table in ("files", "frames"))


def test_a_thousand_stills_share_parts(inline, tmp_path):
    content = photo(tmp_path / "in/0.png").read_bytes()
    for number in range(1000):
        (tmp_path / f"in/{number}.png").write_bytes(content)
    inline(tmp_path / "in", tmp_path / "index", workers=64)
    assert plain_read(tmp_path / "index", "faces").num_rows == 1000
    assert len(list((tmp_path / "index/faces").iterdir())) < 10


@pytest.mark.parametrize("shard_seconds", [5, 1000])
def test_memory_does_not_grow_with_a_videos_length(inline, tmp_path, monkeypatch, shard_seconds):
    monkeypatch.setattr(cutter, "BLOCK", 64)
    monkeypatch.setattr(staging, "GROUP_ROWS", 200)
    peaks = []
    for count in (600, 600, 3000):  # the first run pays for imports
        video = film(tmp_path / "v.mp4", count)
        tracemalloc.start()
        inline(video, tmp_path / "index", shard_seconds, overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.2 * 2400 * FACE.itemsize


def test_a_rerun_with_nothing_to_do_starts_no_ray(inline, mixed, tmp_path, monkeypatch):
    inline(mixed, tmp_path)
    monkeypatch.delattr(job, "linked")
    summary = inline(mixed, tmp_path)
    assert not summary.indexed and summary.unchanged.total() == 10 and not summary.complete


def test_changed_and_new_files_are_all_that_a_rerun_does(inline, mixed, tmp_path):
    folder = shutil.copytree(mixed, tmp_path / "in")
    inline(folder, tmp_path / "index")
    photo(folder / "photos/1.png", faces=4)
    photo(folder / "new.png")
    film(folder / "short.mkv", 8)
    inline(folder, tmp_path / "index")
    assert sorted(inline.begun) == ["1.png", "new.png", "short.mkv"]
    inline(folder, tmp_path / "clean")
    assert rows(tmp_path / "index") == rows(tmp_path / "clean")


def test_a_video_that_changes_meanwhile_is_not_called_ok(inline, tmp_path, monkeypatch):
    video, plan_spans = film(tmp_path / "v.mp4"), detect.plan_spans
    with monkeypatch.context() as patch:
        patch.setattr(detect, "plan_spans", lambda *arguments: (os.utime(video, (1, 1)), plan_spans(*arguments))[1])
        inline(video, tmp_path / "index")
    assert "changed" in by_name(tmp_path / "index")["v.mp4"]["error"]
    assert inline(video, tmp_path / "index").files == {"ok": 1}


def test_settings_that_the_user_chose_differently_are_refused(inline, mixed, tmp_path):
    inline(mixed, tmp_path, overrides=["faces.min_height_px=30"])
    before = rows(tmp_path)
    with pytest.raises(FaceparseError, match=r"shard_seconds = 1\.0, not 2\.0.*--overwrite"):
        inline(mixed, tmp_path, 2, ["faces.min_height_px=30"])
    with pytest.raises(FaceparseError, match=r"min_height_px = 30"):
        inline(mixed, tmp_path)
    inline(mixed, tmp_path, overrides=["faces.min_height_px=30", "stall_seconds=5"])
    assert rows(tmp_path) == before


def test_new_weights_keep_old_rows_until_a_refresh(inline, tmp_path, monkeypatch):
    inline(photo(tmp_path / "in/old.png").parent, tmp_path / "index")
    monkeypatch.setattr(Models, "_fingerprints", lambda self: ("retrained", "retrained"))
    summary = inline(photo(tmp_path / "in/new.png").parent, tmp_path / "index")
    assert inline.begun == ["new.png"] and "--refresh" in str(summary)
    recipes, files = open_index(tmp_path / "index").metadata["made_with"], by_name(tmp_path / "index")
    assert [recipes[row["made_with"]]["fingerprint"] == "retrained" for row in files.values()] == [True, False]
    inline(tmp_path / "in", tmp_path / "index", refresh=True)
    assert inline.begun == ["old.png"]
    assert len({row["made_with"] for row in by_name(tmp_path / "index").values()}) == 1


def test_a_worker_with_other_weights_stops_the_job(inline, mixed, tmp_path, monkeypatch):
    prints = iter([("driver's", "")])
    monkeypatch.setattr(Models, "_fingerprints", lambda self: next(prints, ("worker's", "")))
    with pytest.raises(FaceparseError, match="a worker has other weights"):
        inline(mixed, tmp_path)


def test_overwrite_deletes_only_our_files_and_only_if_the_job_can_start(inline, mixed, tmp_path):
    inline(mixed, tmp_path)
    with pytest.raises(FaceparseError, match="No such file"):
        inline(mixed / "typo", tmp_path, overwrite=True)
    assert len(by_name(tmp_path)) == 10
    theirs = [tmp_path / name for name in ("thesis.tex", "faces/part-1.parquet", "_work/piece-of-mine")]
    for path in theirs:
        path.write_text("mine")
    inline(mixed / "photos/1.png", tmp_path, shard_seconds=2, overwrite=True)
    assert all(path.read_text() == "mine" for path in theirs)
    theirs[1].unlink()
    assert list(by_name(tmp_path)) == ["1.png"] and len(rows(tmp_path)["faces"]) == 1


def test_a_folder_of_the_users_is_not_made_a_table(inline, tmp_path):
    mine = photo(tmp_path / "faces/me.png")
    with pytest.raises(FaceparseError, match="in the way"):
        inline(mine, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["faces", "me.png"]


def test_a_newer_format_is_refused(inline, mixed, tmp_path):
    inline(mixed / "notes.txt", tmp_path)
    (tmp_path / "faceparse.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(FaceparseError, match="upgrade"):
        open_index(tmp_path)
    with pytest.raises(FaceparseError, match="not a faceparse index"):
        open_index(mixed)
