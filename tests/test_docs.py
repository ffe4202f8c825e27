"""The Python and SQL examples of the README and the docs run as written, and the recipes find what they say."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import faceparse
from faceparse.settings import Settings
from faceparse.tables.schemas import INDEX_TABLES, SCHEMAS
from tests.clips import SAMPLES
from tests.view.made import face_row, file_row, track_row, write_part

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if examples(page.read_text(), language)]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A folder as the README's first command leaves it."""
    folder = tmp_path_factory.mktemp("checkout")
    assert faceparse.index(shutil.copytree(SAMPLES, folder / "samples"), folder / "sample-index", people=True).complete
    return folder


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(checkout, page):
    """A page's examples run in order, as one script."""
    script = "\n".join(examples(page.read_text(), "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=checkout, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples(checkout, command, page):
    """Those lines that run faceparse on the bundled samples."""
    for line in "".join(examples(page.read_text(), "sh")).splitlines():
        if line.startswith("faceparse") and "--model" not in line:
            done = command(*shlex.split(line, comments=True)[1:], cwd=checkout)
            assert done.returncode == 0, done.stderr


def answers(page):
    """The rows that each section's query gives, by its heading."""
    database, found = duckdb.connect(), {}
    for section in re.split(r"^#+ ", page.read_text(), flags=re.MULTILINE):
        for query in examples(section, "sql"):
            found[section.partition("\n")[0]] = database.execute(query).fetchall()
    return found


@pytest.mark.parametrize("page", pages_with("sql"))
def test_sql_examples(checkout, page, monkeypatch):
    monkeypatch.chdir(checkout)
    assert any(answers(page).values())


def test_the_recipes_find_what_was_planted(tmp_path, monkeypatch):
    """Ten seconds at two frames a second."""
    frames = [{"source": "v", "frame": n, "time_s": n / 2, "faces": 3 if n in (2, 3, 9) else 1} for n in range(20)]
    turned = {4: 40, 5: -50, 6: 35, 8: 60, 9: 60}
    faces = [face_row("v", n / 2, 0, (0, 0, 50, 50), frame=n, yaw_deg=turned.get(n, 0)) for n in range(20)]
    for n, face in enumerate(faces):
        face |= {"left_eye_open": float(n not in (1, 12, 13)), "right_eye_open": 1.0 if n == 1 else None}
        face["mouth_open"] = 0.8 * (n in (3, 15, 16, 17))
    tracks = [track_row("v", n, 0, 9) | {"mouth_motion": n / 2} for n in (0, 1)]
    appearances = [track | {"person_id": 7 + track["track_id"]} for track in tracks]
    people = [{"person_id": 7, "name": "Grace Hopper", "seconds": 9.04, "files": 1}]
    mouth = {"hidden": ("left_lips", "right_lips"), "occluded": True}
    faces += [face_row("v", n / 2, 1, (0, 0, 150, 150), frame=n, **mouth) for n in (2, 3, 9)]
    faces += [face_row("p", box=(size, 0, size, size), frame=0) for size in (30, 40, 200)]
    files = [file_row("v", duration_s=10.0), file_row("p", "image"), file_row("x", status="failed", error="empty")]
    write_part(
        tmp_path / "sample-index",
        files=files,
        frames=frames,
        faces=faces,
        tracks=tracks,
        appearances=appearances,
        people=people,
    )
    monkeypatch.chdir(tmp_path)
    assert answers(ROOT / "docs/recipes.md") == {
        "Recipes": [],
        "Screen time per track": [("v", 0, 10), ("v", 1, 1.5)],
        "Close-ups": [("p", None, 0, 0), ("v", 1, 1, 4.5)],
        "Moments with three or more faces": [("v", 1, 2, 3), ("v", 4.5, 5, 3)],
        "Stretches of looking away": [("v", 0, 2, 3)],
        "Covered mouths": [("v", 1, 1, 4.5, 3)],
        "Blinks and long closures": [("v", 0, 6, 7, "closure")],
        "Yawns": [("v", 0, 7.5, 9)],
        "Talking": [("v", 1, 0, 9.04)],
        "Screen time per person": [(7, "Grace Hopper", 9.04, 1)],
        "Every appearance of one person": [("v", 0, 0, 9.04)],
        "Who appears with whom": [(7, 8, 1, 9.04)],
        "Files that need attention": [("x", "failed", "empty")],
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_column_and_setting_is_documented_with_its_default():
    tables, settings = ((ROOT / f"docs/{name}.md").read_text() for name in ("tables", "settings"))
    columns = {name for table in INDEX_TABLES if table != "corrections" for name in SCHEMAS[table].names}
    assert [name for name in columns if f"`{name}`" not in tables] == []
    for key, default in Settings().deciding_rows().items():
        (row,) = (line for line in settings.splitlines() if f"`{key}`" in line.split(" | ")[0] and line[0] == "|")
        assert default is None or re.sub(r"\.0$", "", str(default).lower()) == row.split(" | ")[1].strip("`"), key
