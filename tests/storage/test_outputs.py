"""An output replaces only what faceparse made, unless told to, and never an input."""

import pytest

import faceparse
from faceparse.errors import FaceparseError
from faceparse.view.render import render
from faceparse.view.report import report
from tests.archive import film, photo

COMMANDS = {
    **{
        name: lambda index, video, output, **options: render(index, video, output, **options)
        for name in ("out.mp4", "out.webm", "out.jpg", "out.png", "out.webp")
    },
    "out.html": lambda index, _, output, **options: report(index, output, **options),
    **{
        name: lambda index, _, output, **options: faceparse.export_markers(index, output, **options)
        for name in ("out.csv", "out.vtt", "out.edl", "out.otio")
    },
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_users_file_is_kept_and_our_own_is_replaced(inline, tmp_path, name):
    inline(video := film(tmp_path / "v.mp4", 5), index := tmp_path / "index")
    output, beside = tmp_path / name, tmp_path / f"{name}.tmp"
    output.write_bytes(b"mine"), beside.write_bytes(b"mine")
    with pytest.raises(FaceparseError, match="did not make it"):
        COMMANDS[name](index, video, output)
    assert output.read_bytes() == b"mine"
    COMMANDS[name](index, video, output, overwrite=True)
    COMMANDS[name](index, video, output)
    assert output.stat().st_size > 50 and beside.read_bytes() == b"mine"
    assert {path.name for path in tmp_path.iterdir()} == {"v.mp4", "index", name, beside.name}


def test_an_original_indexed_through_a_link_is_never_replaced(inline, tmp_path):
    content = (original := photo(tmp_path / "store/1234.png")).read_bytes()
    (tmp_path / "in").mkdir(), (link := tmp_path / "in/a.png").symlink_to(original)
    inline(tmp_path / "in", tmp_path / "index")
    for output in original, link:
        with pytest.raises(FaceparseError, match="one of the inputs"):
            render(tmp_path / "index", link, output, overwrite=True)
    assert link.read_bytes() == content
