"""The Python and SQL examples of the README and the docs run as written, and the recipes find what they say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import faceparse
from tests.clips import SAMPLES
from tests.view.made import face_row, file_row, write_part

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
    assert faceparse.index(shutil.copytree(SAMPLES, folder / "samples"), folder / "sample-index", workers=1).complete
    return folder


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(checkout, page):
    """A page's examples run in order, as one script."""
    script = "\n".join(examples(page.read_text(), "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=checkout, capture_output=True, text=True, timeout=600)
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
    mouth = {"hidden": ("left_lips", "right_lips"), "occluded": True}
    faces += [face_row("v", n / 2, 1, (0, 0, 150, 150), frame=n, **mouth) for n in (2, 3, 9)]
    faces += [face_row("p", box=(size, 0, size, size), frame=0) for size in (30, 40, 200)]
    files = [file_row("v", duration_s=10.0), file_row("p", "image"), file_row("x", status="failed", error="empty")]
    write_part(tmp_path / "sample-index", files=files, frames=frames, faces=faces)
    monkeypatch.chdir(tmp_path)
    assert answers(ROOT / "docs/recipes.md") == {
        "Recipes": [],
        "Screen time per track": [("v", 0, 10), ("v", 1, 1.5)],
        "Close-ups": [("p", None, 0, 0), ("v", 1, 1, 4.5)],
        "Moments with three or more faces": [("v", 1, 2, 3), ("v", 4.5, 5, 3)],
        "Stretches of looking away": [("v", 0, 2, 3)],
        "Covered mouths": [("v", 1, 1, 4.5, 3)],
        "Files that need attention": [("x", "failed", "empty")],
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
