import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from faceparse.errors import FaceparseError
from faceparse.storage.locations import read_bytes, store_for
from faceparse.view.render import render
from faceparse.view.report import report
from tests.archive import squares
from tests.clips import write_video
from tests.programs import program
from tests.view.made import face_row, file_row, frame_row, track_row, write_part

AWKWARD = "<img src=x onerror=document.title='ran'>\"{{ 7*7 }}<script>document.title='ran'</script>é漢.jpg"


def fading(path):
    """Frame n is a flat grey of 2n."""
    return write_video(path, (np.full((64, 96, 3), 2 * n, np.uint8) for n in range(100)), options={"qp": "4"})


def greys(page):
    pictures = re.findall(r'base64,([^"]+)', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))).getpixel((80, 80))[1] for data in pictures]


def small_index(root, clip):
    with store_for(root).writing(video := f"{root}/Holiday.mp4") as file:
        file.write(clip.read_bytes())
    with store_for(root).writing(still := f"{root}/portrait.png") as file:
        Image.new("L", (320, 240), 250).save(file, "PNG")
    return write_part(
        f"{root}/index",
        files=[
            file_row(video, frames=100, faces=118, width=96, height=64),
            file_row(f"{root}/e\u0301te\u0301.jpg", "image"),
            file_row(f"{root}/Été.txt", "other", "skipped"),
            file_row(still, "image", faces=1),
            file_row(f"{root}/{AWKWARD}", "image", "failed", error="</table><b>broken</b>"),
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
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.fixture(scope="module")
def chromium():
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def phone(chromium, tmp_path):
    report(small_index(str(tmp_path), fading(tmp_path / "a.mp4")), tmp_path / "report.html")
    with chromium.new_context(viewport={"width": 390, "height": 700}, has_touch=True) as context:
        (page := context.new_page()).goto((tmp_path / "report.html").as_uri())
        yield page


def test_on_a_phone_names_stay_text_and_times_can_be_read_off(phone):
    text = phone.inner_text("body")
    assert phone.title().startswith("faceparse") and phone.evaluate("document.documentElement.scrollWidth") <= 390
    assert all(part in text for part in (AWKWARD, "</table><b>broken</b>", "pictures of people", "Faces in stills"))
    assert text.index("Failures") < text.index("Videos\n") < text.index("Time by stage")
    assert phone.locator("figcaption").nth(1).inner_text().split("\n") == ["1", "0:00.2 to 0:00.8", "0.6 s long"]
    assert phone.locator(".bar").all_inner_texts() == ["0", "1", "2"]
    assert phone.locator(".axis span").all_inner_texts() == ["0:00", "0:01", "0:02", "0:03"]


@pytest.mark.parametrize("way", ["hover", "tap", "keys"])
def test_a_bar_leads_to_its_picture_which_enlarges(phone, way):
    if way == "keys":
        while not phone.evaluate("document.activeElement.innerText == '1'"):
            phone.keyboard.press("Tab")
        phone.keyboard.press("Enter")
        phone.keyboard.press("Enter")
    else:
        getattr(phone.locator(".bar").nth(1), way)()
    assert phone.locator("figure.lit b").inner_text() == "1"
    if way != "keys":
        phone.locator("figure.lit img").tap()
    assert phone.locator("dialog img").bounding_box()["width"] > 250
    phone.keyboard.press("Escape")
    assert phone.locator("dialog").is_hidden()


def test_the_filter(phone, tmp_path):
    def shown(text=None):
        if text is not None:
            phone.fill("input", text)
        return phone.locator("h2:visible").all_inner_texts(), phone.locator("[data-name]:visible").count()

    assert shown("HOLI") == (["Videos"], 1) and phone.locator("article:visible").bounding_box()["y"] < 400
    assert shown("E漢") == (["Failures"], 1)
    assert shown(tmp_path.name) == ([], 0) and "Nothing" in phone.inner_text("output")
    assert shown("ete") == (["Files with no faces, and skipped files"], 2)
    phone.goto("about:blank"), phone.go_back()
    expect(phone.locator("[data-name]:visible")).to_have_count(2)
    assert phone.input_value("input") == "ete"


def test_match_takes_a_name_however_its_accents_are_encoded(tmp_path):
    report(small_index(str(tmp_path), fading(tmp_path / "a.mp4")), page := tmp_path / "report.html", match="été")
    assert re.findall(r'data-name="(.*?)"', page.read_text()) == ["ete.jpg", "ete.txt"]


def test_a_gap_in_a_track_shows(inline, tmp_path):
    frames = (squares((60, 40), (60, 8), (30, 40), *[(8, 8)] * (not 20 <= n < 30)) for n in range(50))
    inline(write_video(tmp_path / "v.mp4", frames), tmp_path / "index", 30)
    report(tmp_path / "index", page := tmp_path / "report.html")
    assert '<i style="left:0.0%;width:40.0%"></i><i style="left:60.0%;width:40.0%"></i>' in page.read_text()


def test_a_rendered_clip_plays_in_a_browser(phone, tmp_path):
    render(tmp_path / "index", tmp_path / "Holiday.mp4", tmp_path / "out.mp4")
    (page := tmp_path / "page.html").write_text('<video id="clip" src="out.mp4" preload="auto"></video>')
    phone.goto(page.as_uri())
    assert phone.evaluate("[clip.videoWidth, clip.duration, clip.error]") == [96, pytest.approx(4), None]


def test_missing_pictures_are_explained(tmp_path):
    index = small_index(str(tmp_path), fading(tmp_path / "a.mp4"))
    report(index, page := tmp_path / "report.html", picture_seconds=0)
    assert page.read_text().count("not reached in the time allowed") == 2
    (tmp_path / "Holiday.mp4").unlink()
    report(index, page)
    assert "moved or deleted" in page.read_text()
    assert len(greys(page.read_text())) == 1


def test_a_large_index_gives_a_small_page_that_says_what_it_leaves_out(tmp_path):
    videos = [file_row(f"/v/{n:04}.mp4", faces=1) for n in range(3000)]
    failed = [file_row(f"/f/{n}.jpg", "image", "failed", error=f"cause{n}") for n in range(3000)]
    tracks = [track_row("/v/0000.mp4", n, 0, 4) for n in range(5000)]
    report(write_part(tmp_path, files=videos + failed, tracks=tracks), page := tmp_path / "report.html")
    assert page.stat().st_size < 400_000
    for text in "200 of 3,000 videos", "500 of 3,000", "30 most common of 3,000", "the 8 longest are shown":
        assert text in page.read_text()
    report(tmp_path, page, match="V/2999")
    assert re.findall(r'data-name="(.*?)"', page.read_text()) == ["v/2999.mp4 "]


def test_an_empty_index_and_a_wrong_output(tmp_path):
    report(write_part(tmp_path), tmp_path / "report.html")
    assert "0 frames" in (tmp_path / "report.html").read_text()
    with pytest.raises(FaceparseError, match=r"must end in \.html"):
        report(tmp_path, tmp_path / "holiday.mp4")
