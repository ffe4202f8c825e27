import base64
import html
import io
import json
import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from faceparse.errors import FaceparseError
from faceparse.storage.locations import read_bytes, store_for
from faceparse.view.render import render
from faceparse.view.report import report
from tests.clips import write_video
from tests.conftest import skip_without
from tests.view.made import face_row, file_row, frame_row, track_row, write_part

AWKWARD = "/<img src=x onerror=document.title='ran'>\"{{ 7*7 }}<script>document.title='ran'</script>é漢.jpg"


def fading(path):
    """Frame n is a flat grey of 2n."""
    return write_video(path, (np.full((64, 96, 3), 2 * n, np.uint8) for n in range(100)), options={"qp": "4"})


def greys(page):
    pictures = re.findall(r'base64,([^"]+)', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))).getpixel((40, 40))[1] for data in pictures]


def small_index(root, clip):
    with store_for(root).writing(video := f"{root}/Holiday.mp4") as file:
        file.write(clip.read_bytes())
    with store_for(root).writing(still := f"{root}/portrait.png") as file:
        Image.new("L", (320, 240), 250).save(file, "PNG")
    return write_part(
        f"{root}/index",
        files=[
            file_row(video, frames=100),
            file_row(still, "image", faces=1),
            file_row(AWKWARD, "image", "failed", error="</table><b>broken</b>"),
        ],
        frames=[frame_row(video, 1)],
        faces=[face_row(still)],
        tracks=[track_row(video, 0, 0, 3.6), track_row(video, 1, 0.2, 0.8), track_row(video, 2, 0.4, 0.8)],
        shots=[{"source": video, "first_time_s": time_s} for time_s in (0, 1)],
    )


@pytest.mark.parametrize("place", ["tmp_path", "s3"])
def test_each_track_shows_its_best_frame(request, tmp_path, place):
    root = str(request.getfixturevalue(place))
    report(small_index(root, fading(tmp_path / "a.mp4")), f"{root}/report.html")
    page = read_bytes(f"{root}/report.html").decode()
    assert greys(page) == pytest.approx([180, 40, 40, 250], abs=2)
    assert 'd="M250 0V' in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def in_chromium(page, script):
    """The value of an async JavaScript function's body, run after the page has loaded."""
    probe = (
        f"onload = async () => {{ document.body.dataset.found = JSON.stringify(await (async () => {{{script}}})()) }}"
    )
    page.write_text(f"{page.read_text()}<script>{probe}</script>")
    command = [skip_without("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command += [f"--user-data-dir={page.parent}/profile", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'data-found="(.*?)"', dom)[1]))


def test_in_a_browser_names_stay_text_and_the_filter_works(tmp_path):
    report(small_index(str(tmp_path), fading(tmp_path / "a.mp4")), page := tmp_path / "report.html")
    found = in_chromium(
        page,
        """const shown = text => {
             input.value = text; input.dispatchEvent(new Event("input"));
             return entries.filter(entry => entry.offsetHeight).map(entry => entry.dataset.name);
           };
           return {title: document.title, text: document.body.innerText,
                   filtered: [shown("holi"), shown("漢"), shown("")],
                   widths: [...document.images].map(image => image.naturalWidth),
                   overflows: document.documentElement.scrollWidth > innerWidth};""",
    )
    assert found["title"].startswith("faceparse")
    assert all(text in found["text"] for text in (AWKWARD, "</table><b>broken</b>", "pictures of people"))
    assert found["filtered"][:2] == [[f"{tmp_path}/Holiday.mp4"], [AWKWARD]]
    assert (len(found["filtered"][2]), found["widths"], found["overflows"]) == (3, [80] * 4, False)


def test_a_rendered_clip_plays_in_a_browser(tmp_path):
    render(small_index(str(tmp_path), fading(tmp_path / "a.mp4")), tmp_path / "Holiday.mp4", tmp_path / "out.mp4")
    (page := tmp_path / "page.html").write_text('<body><video src="out.mp4" preload="auto"></video>')
    script = 'const clip = document.querySelector("video"); return [clip.videoWidth, clip.duration, clip.error];'
    assert in_chromium(page, script) == [96, pytest.approx(4), None]


def test_missing_pictures_are_explained(tmp_path):
    index = small_index(str(tmp_path), fading(tmp_path / "a.mp4"))
    report(index, page := tmp_path / "report.html", picture_seconds=0)
    assert page.read_text().count("not reached in the time allowed") == 2
    (tmp_path / "Holiday.mp4").unlink()
    report(index, page)
    assert "moved or deleted" in page.read_text()
    assert len(greys(page.read_text())) == 1


def test_a_large_index_gives_a_small_page_that_says_what_it_leaves_out(tmp_path):
    videos = [file_row(f"/v/{n:04}.mp4") for n in range(3000)]
    failed = [file_row(f"/f/{n}.jpg", "image", "failed", error=f"cause{n}") for n in range(3000)]
    tracks = [track_row("/v/0000.mp4", n, 0, 4) for n in range(5000)]
    report(write_part(tmp_path, files=videos + failed, tracks=tracks), page := tmp_path / "report.html")
    assert page.stat().st_size < 300_000
    for text in "200 of 3,000 videos", "500 of 3,000", "30 most common of 3,000", "bars for the 100 longest":
        assert text in page.read_text()
    report(tmp_path, page, match="V/2999")
    assert re.findall(r'data-name="(.*?)"', page.read_text()) == ["/v/2999.mp4"]


def test_an_empty_index_and_a_wrong_output(tmp_path):
    report(write_part(tmp_path), tmp_path / "report.html")
    assert "0 frames" in (tmp_path / "report.html").read_text()
    with pytest.raises(FaceparseError, match=r"must end in \.html"):
        report(tmp_path, tmp_path / "holiday.mp4")
