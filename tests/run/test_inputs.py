"""Which files a job takes, and under what names."""

import os
import shutil

import pytest

from faceparse.errors import FaceparseError
from faceparse.storage.locations import locate, read_bytes
from faceparse.tables.index import open_index
from tests.archive import by_name, film, photo, rows, upload


@pytest.mark.parametrize("output", [".", "index [1]"])
def test_the_index_may_lie_among_its_inputs(inline, tmp_path, output):
    photo(tmp_path / "a.png")
    for _ in range(2):
        assert inline([tmp_path, tmp_path / "a.png"], tmp_path / output).files == {"ok": 1}
    assert open_index(tmp_path / output).faces.count_rows() == 1


def test_names_are_neither_patterns_nor_protocols(inline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["c [ab].png", "take1:a.png", "*.png", "café 顔.png", os.fsdecode(b"caf\xe9.png"), "a\nb.png", "%41.png"]
    for name in [*names, "c a.png"]:
        photo(tmp_path / name, faces=2 if name in names else 1)
    inline(names, "index")
    files = rows(tmp_path / "index")["files"]
    assert {row["source"] for row in files} == set(map(locate, names))
    assert all(row["faces"] == 2 and len(read_bytes(row["source"])) == row["size_bytes"] for row in files)
    assert not inline(names, "index").indexed


def test_links_and_pipes(inline, tmp_path):
    folder = photo(tmp_path / "in/a.png").parent
    (folder / "loop").symlink_to(folder)
    (folder / "broken.png").symlink_to(tmp_path / "later.png")
    (folder / "elsewhere").symlink_to(photo(tmp_path / "other/b.png").parent)
    os.mkfifo(folder / "pipe.mp4")
    inline(folder, tmp_path / "index")
    statuses = {name: row["status"] for name, row in by_name(tmp_path / "index").items()}
    assert statuses == {"a.png": "ok", "b.png": "ok", "broken.png": "failed", "pipe.mp4": "skipped"}
    photo(tmp_path / "later.png")
    assert inline(folder, tmp_path / "index").indexed == {"ok": 1}


def test_a_list_as_people_save_it(inline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [photo(tmp_path / name) for name in ("a.png", "b b.png", "#c.png", "folder/d.png")]
    text = f'a.png \r\n\r\n# holiday\r\n"{paths[1]}"\r\n#c.png\r\nfolder/\r\ngone.png\r\na.png'
    (tmp_path / "list.txt").write_bytes(text.encode("utf-8-sig"))
    assert inline("@list.txt", "index").files == {"ok": 4, "failed": 1}
    paths[0].unlink()  # as on a disk that is not mounted
    inline("@list.txt", "index")
    assert by_name(tmp_path / "index")["a.png"]["faces"] == 1
    (tmp_path / "list.txt").write_bytes(text.encode("utf-16"))
    with pytest.raises(FaceparseError, match="save it as UTF-8"):
        inline("@list.txt", "index")


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
def test_the_users_files_beside_and_among_the_tables_are_indexed_and_kept(inline, request, tmp_path, place):
    root = f"{request.getfixturevalue(place)}/archive"
    inline(photo(tmp_path / "first.png"), root)
    names = [f"{table}/{table}.png" for table in ("faces", "files", "shots", "frames", "_work")]
    for name in names:
        photo(tmp_path / "more" / name)
    (tmp_path / "more/_work/progress.json").write_text("mine")
    upload(tmp_path / "more", root)
    assert inline(root, root).files == {"ok": 5, "skipped": 1}
    assert read_bytes(f"{root}/_work/progress.json") == b"mine"
    assert open_index(root).faces.count_rows() == 6


def test_a_file_reached_by_two_paths_gets_one_set_of_rows(inline, tmp_path):
    folder = photo(tmp_path / "in/a.png").parent
    (folder / "b.png").symlink_to("a.png")
    (tmp_path / "link").symlink_to(folder)
    inline([tmp_path / "link", folder], tmp_path / "index")
    assert len(rows(tmp_path / "index")["faces"]) == 1
    for again in folder, tmp_path / "link/b.png", tmp_path / "link":
        assert not inline(again, tmp_path / "index").indexed


def test_two_dots_after_a_link_lead_where_the_shell_shows(inline, tmp_path):
    photo(tmp_path / "x/wrong.png"), photo(tmp_path / "far/x/right.png"), (tmp_path / "far/deep").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "far/deep")
    inline(f"{tmp_path}/link/../x", tmp_path / "index")
    assert inline.begun == [path.name for path in (tmp_path / "link/../x").iterdir()] == ["right.png"]


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, "a.png b.png c.png photo.dat v.mp4"),
        ({"exclude": ["drafts/"]}, "a.png photo.dat v.mp4"),
        ({"exclude": ["*.png", "!b.png"]}, "b.png photo.dat v.mp4"),
        ({"exclude": "/drafts"}, "a.png c.png photo.dat v.mp4"),
        ({"only": "videos"}, "v.mp4"),
        ({"only": "photos"}, "a.png b.png c.png photo.dat"),
    ],
)
def test_exclude_only_and_clutter(inline, request, tmp_path, place, options, wanted):
    clutter = "@eaDir/a.png/SYNOPHOTO_THUMB_XL.jpg", "#recycle/x.png", "$RECYCLE.BIN/y.png", "sub/.Trash-1000/z.png"
    for name in ("a.png", "drafts/b.png", "sub/drafts/c.png", "photo.dat", *clutter):
        photo(tmp_path / "made" / name)
    film(tmp_path / "made/v.mp4", 5)
    inline(upload(tmp_path / "made", f"{request.getfixturevalue(place)}/in"), tmp_path / "index", **options)
    assert sorted(by_name(tmp_path / "index")) == wanted.split()


def test_skipped_files_are_counted_by_suffix_and_a_known_format_is_never_skipped(inline, tmp_path):
    (tmp_path / "in").mkdir()
    for name, content in {
        "a.txt": b"a",
        "b.txt": b"b",
        "c.pdf": b"%PDF",
        "d.r3d": b"d" * 99,
        "e": b"gimp xcf v",
    }.items():
        (tmp_path / "in" / name).write_bytes(content)
    assert "2 .txt, 1 .pdf" in str(inline(tmp_path / "in", tmp_path / "index"))
    files = by_name(tmp_path / "index")
    assert "REDCODE" in files["d.r3d"]["error"] and "GIMP" in files["e"]["error"]


def test_an_archive_that_has_moved_is_not_doubled(inline, mixed, tmp_path):
    inline(shutil.copytree(mixed, tmp_path / "old"), tmp_path / "index")
    before = rows(tmp_path / "index")
    with pytest.raises(FaceparseError, match=f"faceparse move {tmp_path}/index {tmp_path}/old {tmp_path}/new"):
        inline((tmp_path / "old").rename(tmp_path / "new"), tmp_path / "index")
    assert rows(tmp_path / "index") == before
