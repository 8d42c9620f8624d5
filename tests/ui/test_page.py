"""The page in real Chromium and through its API, with real weights, on one shared server."""

import base64
import io
import re
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import gradio.http_server
import gradio.oauth
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from playwright.sync_api import expect

from camo_space import pipeline
from camo_space.benchmark.visitor import Visitor
from camo_space.data.pairs import load_pairs
from camo_space.examples import gallery
from camo_space.hub.bundled import BUNDLED
from camo_space.imaging import drawing
from camo_space.labels import split_labels
from camo_space.options import Options
from camo_space.ragseg.database import Database
from camo_space.runtime.networks import ImageEncoder
from camo_space.synthetic import generate_scene
from camo_space.ui import examples, walkthrough
from camo_space.ui.models import Job
from camo_space.ui.server import running
from camo_space.ui.settings import Settings
from tests import page_tools
from tests.page_tools import changes, choose, click_at, download, iou, mask_in, open_tab, picture

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "cache_folder", lambda: cache)
        patch.setattr(examples, "GENERATED", examples.GENERATED[:2])
        with running(Settings()) as started:
            started.backend.ready.wait()
            yield started


@pytest.fixture(scope="module")
def browser():
    with page_tools.chromium() as started:
        yield started


@pytest.fixture
def page(browser, server):
    with page_tools.visit(browser, server.url) as opened:
        yield opened


@pytest.fixture
def passes(monkeypatch):
    """The name of each encoder that runs."""
    names, encode = [], ImageEncoder.__call__
    monkeypatch.setattr(ImageEncoder, "__call__", lambda self, pixels: names.append(self.name) or encode(self, pixels))
    return names


def middle_of(mask):
    rows, columns = np.nonzero(mask)
    return columns.mean() / mask.shape[1], rows.mean() / mask.shape[0]


def pixels_in(html):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]+)", html)[1]))), int)


def test_a_first_visitor_is_told_what_to_do_and_an_example_runs_no_encoder(page, server, passes):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    tabs = page.locator("#tabs").get_by_role("tab").all_inner_texts()
    assert tabs == ["OVCOS", "RAG-SEG", "COD + SOD", "Databases", "Learn"]
    expect(page.locator("#ovcos")).to_contain_text("Choose a photo")
    expect(page.locator("#terms")).to_contain_text("deleted 30 minutes")
    page.locator("[data-example]").first.click()
    expect(page.locator("#ovcos")).to_contain_text("Found 1 object")
    expect(page.locator("#ovcos-names summary ~ * bdi")).to_have_count(5)
    assert not passes

    names = page.get_by_label("Names to choose from")
    names.fill(f"青蛙; {MARKUP}, app.py")
    names.press("Enter")
    listed = page.locator("#ovcos-names summary ~ * bdi")
    expect(listed).to_have_count(3)
    assert set(listed.all_inner_texts()) == {"青蛙", MARKUP, "app.py"}
    page.get_by_role("button", name="Broad groups").click()
    expect(listed).to_have_count(5)
    expect(names).to_have_value(re.compile("^mammal, bird"))
    # A changed mask may need a new close view, but the whole photo is never encoded again.
    assert not [name for name in passes if "facebook" in name]

    choose(page, {"name": "<b>notes.jpg", "mimeType": "image/jpeg", "buffer": b"not a photo"})
    expect(page.locator("#ovcos .problem")).to_contain_text("notes.jpg is not a photo")


def test_a_name_that_does_not_fit_is_only_a_guess_in_the_list_and_on_the_pictures(page, photo_path, monkeypatch):
    drawn, overlay = [], drawing.overlay
    monkeypatch.setattr(drawing, "overlay", lambda *parts: drawn.append(parts[2]) or overlay(*parts))
    page.get_by_label("Names to choose from").fill("piano")
    choose(page, photo_path)
    expect(page.locator("#ovcos-names summary")).to_have_text("1 unnamed (piano?)")
    assert "%" not in page.inner_text("#ovcos-names")
    shown = len(drawn)
    download(page, "Overlay")
    assert 0 < shown < len(drawn) and all(captions == ["unnamed (piano?)"] for captions in drawn)


def test_the_walk_through_states_no_name_that_does_not_fit(server, photo_path, monkeypatch):
    models = server.backend.models
    monkeypatch.setattr(models.pipeline_of(Job("ovcos")), "defaults", Options(labels=("piano",), naming="close-view"))
    steps = walkthrough.cocus(models, server.backend.uploads.open(photo_path))
    assert "stays unnamed" in steps and "piano" in steps and 'class="bars"' not in steps


def test_a_laptop_s_accurate_is_the_library_s(page, photo_path):
    choose(page, photo_path)
    page.locator("#accurate").click()
    expect(page.locator("#accurate")).to_contain_text("Looking again")
    expect(page.locator("#ovcos")).to_contain_text("accurate preset", timeout=5 * page_tools.PATIENCE_MS)
    expect(page.locator("#accurate")).to_have_text("Accurate")
    assert np.array_equal(mask_in(download(page, "Mask")), pipeline("ovcos", preset="accurate")(photo_path).mask)


def test_a_long_new_vocabulary_holds_up_nobody(page, server, monkeypatch):
    models, released = server.backend.models, threading.Event()
    read = models.read_slow_names
    monkeypatch.setattr(models, "read_slow_names", lambda names: released.wait(60) and read(names))
    page.locator("[data-example]").first.click()
    expect(page.locator("#ovcos")).to_contain_text("Found 1 object")
    names = page.get_by_label("Names to choose from")
    names.fill(", ".join(f"creature {number}" for number in range(50)))
    names.press("Enter")
    expect(page.locator("#ovcos")).to_contain_text("Reading 50 new names")
    assert "Found 1 object" in Visitor(server.url).choose(next(iter(server.backend.examples)))
    # As if a classmate's copy of the list was read first.
    read(split_labels(names.input_value()))
    released.set()
    expect(page.locator("#ovcos-names summary")).to_contain_text("creature")


def test_sliders_downloads_and_the_joint_tab_share_one_encoding(page, passes, tmp_path):
    image, truth = generate_scene(21, size=(1200, 900))
    exif = Image.Exif()
    exif[274] = 6
    image.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    open_tab(page, "RAG-SEG")
    choose(page, tmp_path / "turned.jpg")
    expect(page.locator("#ragseg .picture")).to_have_count(3)
    assert picture(page, "ragseg").evaluate("image => image.naturalWidth") == 800
    encoded = len(passes)

    prompts, retrieval_map = page.locator("#ragseg .picture").nth(2), page.locator("#ragseg .picture").nth(1)
    changes(prompts, lambda: page.get_by_label("range slider for Threshold").fill("0.6"))
    changes(retrieval_map, lambda: page.get_by_role("slider", name="Prototypes (K)").fill("0"))
    changes(prompts, lambda: page.get_by_label("range slider for Points off the object").fill("0"))
    size = int(page.locator(".camo-sizes output").inner_text())
    mask = mask_in(download(page, "Mask"))
    assert Image.open(download(page, "Retrieval map")).size == Image.open(download(page, "Points")).size == (1200, 900)
    page.get_by_text("More options").click()
    changes(retrieval_map, lambda: page.get_by_label("nearest", exact=True).check())
    assert len(passes) == encoded

    open_tab(page, "COD + SOD")
    expect(page.locator("#joint figcaption")).to_contain_text(["(cod)", "(sod)", "(cod+sod)"])
    assert sum("dinov2" in name for name in passes) == 1
    expected = pipeline("rag-seg")(tmp_path / "turned.jpg", threshold=0.6, prototypes=size, negative_points=0)
    assert np.array_equal(mask, expected.mask) and iou(mask, truth) > 0.7


def test_clicks_correct_the_mask_and_can_be_undone(page, passes, photo_path, tmp_path):
    image, truth = generate_scene(22, objects=2, size=(640, 320))
    image.save(tmp_path / "two.png")
    left = truth & (np.arange(640) < 320)
    open_tab(page, "RAG-SEG")
    choose(page, tmp_path / "two.png")
    shown, stage = picture(page, "ragseg"), page.locator("#ragseg")
    shown.wait_for()
    before, encoded = mask_in(download(page, "Mask")), len(passes)
    assert iou(before, truth) > 0.7

    stage.get_by_role("button", name="Remove").click()
    changes(shown, lambda: click_at(shown, *middle_of(left)))
    removed = mask_in(download(page, "Mask"))
    x, y = middle_of(left)
    assert before[int(y * 320), int(x * 640)] and not removed[int(y * 320), int(x * 640)]
    assert iou(removed[:, 320:], before[:, 320:]) > 0.98
    cutout = np.asarray(Image.open(download(page, "Cut-out")))
    assert np.array_equal(cutout[removed, :3], np.asarray(image)[removed]) and cutout[removed, 3].all()
    assert not cutout[~removed].any()
    zipfile.ZipFile(download(page, "Pair for a database")).extractall(tmp_path / "pair")
    assert np.array_equal(load_pairs(tmp_path / "pair")[0].mask, removed)
    changes(shown, stage.get_by_role("button", name="Undo").click)
    assert np.array_equal(mask_in(download(page, "Mask")), before)

    stage.get_by_role("button", name="Add").click()
    shown.scroll_into_view_if_needed()
    box, spots = shown.bounding_box(), [(0.1, 0.06), (0.3, 0.06), (0.5, 0.06), (0.7, 0.06)]
    for x, y in [*spots, (0.5, 1.02)]:
        page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
    expect(stage.get_by_role("button", name="Clear 4")).to_be_visible()
    for tab in ("COD + SOD", "RAG-SEG"):
        open_tab(page, tab)
    page.get_by_text("More options").click()
    added = mask_in(download(page, "Mask"))
    assert all(added[int(y * 320), int(x * 640)] for x, y in spots)
    assert len(passes) == encoded

    changes(shown, lambda: choose(page, photo_path))
    expect(stage.get_by_role("button", name="Undo")).to_be_disabled()


def test_an_expired_upload_says_so_and_can_be_chosen_again(page, photo_path):
    open_tab(page, "RAG-SEG")
    choose(page, photo_path)
    shutil.rmtree(Path(picture(page, "ragseg").get_attribute("data-photo")).parent)
    click_at(picture(page, "ragseg"), 0.5, 0.5)
    expect(page.locator("#ragseg .problem")).to_contain_text("deleted 30 minutes after their last use")
    choose(page, photo_path)
    expect(page.locator("#ragseg")).to_contain_text("Found 1 object")


def test_the_learn_tab(page, photo_path):
    open_tab(page, "Learn")
    choose(page, photo_path)
    game = page.locator("#game")
    expect(game).to_contain_text("Where is the animal?")
    click_at(picture(page, "game"), *middle_of(generate_scene(0)[1]))
    expect(game).to_contain_text("You and the model agree")
    page.get_by_role("button", name="Hide the answer").click()
    expect(game).to_contain_text("Where is the animal?")
    click_at(picture(page, "game"), 0.05, 0.95)
    expect(game).to_contain_text("disagree")

    open_tab(page, "Step by step")
    expect(page.locator("#steps figcaption b")).to_contain_text(["Patch features", "Retrieval map", "Prompts", "Mask"])
    page.locator("#steps-method").get_by_label("COCUS").check()
    expect(page.locator("#steps figcaption b")).to_contain_text(["Patch features", "Edge map", "mask", "Names"])
    expect(page.locator("#steps .picture")).to_have_count(4)
    bars = page.locator("#histogram .histogram i")
    expect(bars).to_have_count(10 * len(Database.load("cod").manifest.sizes))
    before = bars.last.get_attribute("title")
    page.locator("#steps-database").get_by_label("Salient").check()
    expect(bars.last).not_to_have_attribute("title", before)

    open_tab(page, "Camouflage lab")
    expect(page.locator("#lab")).to_contain_text("the model finds it")
    page.get_by_label("range slider for Camouflage strength").fill("100")
    expect(page.locator("#lab")).to_contain_text(re.compile("At strength 100 the model (gives up|gets it wrong)"))


def test_on_a_phone_in_dark_mode_every_tab_fits(browser, server):
    phone = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}
    with page_tools.visit(browser, server.url, **phone) as page:
        page.locator("[data-example]").last.tap()
        picture(page, "ovcos").tap()
        expect(page.get_by_role("button", name="Clear 1")).to_be_visible()
        ink = page.locator("#ovcos .verdict").evaluate("text => getComputedStyle(text).color")
        assert min(map(int, re.findall(r"\d+", ink))) > 200
        parts = {"RAG-SEG": "#ragseg .picture", "COD + SOD": "#joint .picture", "Databases": "#build-masks"}
        for tab, part in (parts | {"Learn": "#game .picture", "OVCOS": "#ovcos .picture"}).items():
            open_tab(page, tab)
            expect(page.locator(part).first).to_be_visible()
            box = page.locator(part).first.bounding_box()
            assert box["x"] + box["width"] <= page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_community_database_is_listed_shown_as_text_and_used(page, hub, photo_path):
    files = {path.name: path.read_bytes() for path in (BUNDLED / "sod").iterdir()}
    hub.add("bob/salient", files | {"README.md": files["README.md"] + MARKUP.encode()})
    hub.add("bob/damaged", files | {name: files[name][:99] for name in files if name.endswith("safetensors")})
    choose(page, photo_path)
    open_tab(page, "Databases")
    for typed, cause in ((str(BUNDLED / "cod"), "is not a Hub id"), ("bob/damaged", "bob/damaged is damaged")):
        page.get_by_label("Hub id").fill(typed)
        page.get_by_label("Hub id").press("Enter")
        expect(page.locator("#open-status .problem")).to_contain_text(cause)
    page.get_by_role("button", name="Browse the community").click()
    page.get_by_label("bob/salient").check()
    expect(page.locator("#opened-card pre")).to_contain_text(MARKUP)

    page.get_by_role("button", name="Compare it").click()
    expect(page.locator("#joint figcaption").last).to_contain_text("bob/salient")
    panels = [panel.get_attribute("src") for panel in page.locator("#joint .picture").all()]
    assert panels[3] == panels[1]
    open_tab(page, "Databases")
    page.get_by_role("button", name="Use it in RAG-SEG").click()
    expect(page.locator("#ragseg-database").get_by_label("bob/salient")).to_be_checked()
    expect(page.locator("#ragseg")).to_contain_text("Found 1 object")


def test_on_a_space_a_build_survives_the_sign_in_and_only_the_visitor_s_token_is_used(
    browser, server, hub, pairs_folder, photo_path, tmp_path, monkeypatch
):
    hub.sign_in("alice")
    hub.add("alice/secret", BUNDLED / "sod", private=True)
    hub.add("bob/taken", BUNDLED / "sod")
    (tmp_path / "examples").mkdir()
    shutil.copy(photo_path, tmp_path / "examples")
    archive = shutil.make_archive(tmp_path / "pairs", "zip", pairs_folder)
    for name, value in {"SYSTEM": "spaces", "SPACE_ID": "alice/camo-space", "OAUTH_CLIENT_ID": "id"}.items():
        monkeypatch.setenv(name, value)
    # On a Space, Gradio also starts the platform's own hot reloader.
    monkeypatch.setattr(gradio.http_server, "watchfn_spaces", lambda reloader: None)
    with page_tools.sign_in_provider("bob", hub.token("bob")) as provider:
        oauth = {"CLIENT_ID": "id", "CLIENT_SECRET": "secret", "SCOPES": "contribute-repos"}
        for name, value in oauth.items():
            monkeypatch.setattr(gradio.oauth, f"OAUTH_{name}", value)
        monkeypatch.setattr(gradio.oauth, "OPENID_PROVIDER_URL", provider)
        with (
            running(Settings(examples=str(tmp_path / "examples"))) as space,
            page_tools.visit(browser, space.url, on_space=True) as page,
        ):
            open_tab(page, "Databases")
            page.get_by_label("Hub id").fill("alice/secret")
            page.get_by_label("Hub id").press("Enter")
            expect(page.locator("#open-status .problem")).to_contain_text("private")

            page.locator("#build-photos input[type=file]").set_input_files(archive)
            expect(page.locator("#build-photos")).to_contain_text(re.compile(r"pairs\s*\.zip.*[KM]B", re.S))
            page.get_by_role("button", name="Build", exact=True).click()
            expect(page.locator("#build-status")).to_contain_text("Reading photos")
            assert "Found 1 object" in Visitor(space.url, "rag-seg").choose(next(iter(space.backend.examples)))
            assert not list(space.backend.storage.private.glob("*/config.json"))
            expect(page.locator("#built-card pre")).to_contain_text(re.compile(r"Score on .* S 0\.\d+"))
            expect(page.locator("#built-card img").first).to_be_visible()
            zipfile.ZipFile(download(page, "Database")).extractall(tmp_path / "built")

            def publish(name="creatures"):
                page.get_by_label("Name", exact=True).fill(name)
                page.get_by_label("Licence that").fill("cc-by-4.0")
                page.get_by_label("Licence that").press("Enter")
                page.get_by_role("button", name="Publish", exact=True).click()
                return expect(page.locator("#publish-status"))

            publish().to_contain_text("you are signed out")
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in with Hugging Face").click()
            open_tab(page, "Databases")
            expect(page.get_by_role("button", name="Logout (bob)")).to_be_visible()
            publish("taken").to_contain_text("bob/taken already holds another database")
            assert "--" not in page.inner_text("#publish-status")
            publish().to_contain_text("Published as bob/creatures")

            page.locator("[data-example]").click()
            page.get_by_role("button", name="Use it in RAG-SEG").click()
            expect(page.locator("#ragseg-database").get_by_label("Your build")).to_be_checked()
            expect(page.locator("#ragseg")).to_contain_text("Found 1 object")

    assert {request.user for request in hub.requests} == {None, "bob"}
    assert Database.load("bob/taken").digest == Database.load("sod").digest
    assert not any(b"scene-0" in content for content in hub.repo("bob/creatures").files.values())
    assert Database.load("bob/creatures").digest == Database.load(tmp_path / "built").digest


def test_the_api_has_one_endpoint_that_needs_only_a_photo(server, photo_path, tmp_path):
    client = Client(server.url, verbose=False, download_files=tmp_path, analytics_enabled=False)
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/segment"]
    mask, summary = client.predict(handle_file(photo_path), api_name="/segment")
    assert np.array_equal(mask_in(mask), pipeline()(photo_path).mask) and summary["found"]
    _, summary = client.predict(handle_file(photo_path), task="ovcos", labels="beetle, piano", api_name="/segment")
    assert (summary["label"], summary["label_guess"], summary["label_fits"]) == ("beetle", None, True)
    _, summary = client.predict(handle_file(photo_path), task="ovcos", labels="piano", api_name="/segment")
    assert (summary["label"], summary["label_guess"], summary["label_fits"]) == (None, "piano", False)
    (tmp_path / "cut.jpg").write_bytes(photo_path.read_bytes()[:2000])
    with pytest.raises(AppError, match=r"cut\.jpg is cut off"):
        client.predict(handle_file(tmp_path / "cut.jpg"), api_name="/segment")
    client.close()


def test_thirty_visitors_each_get_their_own_answer_and_a_place_in_the_queue(server, photo_path):
    spots = [(0.06 + 0.08 * (number % 6), 0.1 + 0.18 * (number // 6)) for number in range(30)]
    visitors = [Visitor(server.url, "rag-seg") for _ in spots]

    def correct(visitor, spot):
        visitor.upload(photo_path)
        return pixels_in(visitor.click(*spot, on_object=False))

    with ThreadPoolExecutor(len(spots)) as pool:
        answers = list(pool.map(correct, visitors, spots))
    for own, pixels in enumerate(answers):
        marks = [pixels[round(y * 384) + 3, round(x * 512)] for x, y in spots]
        assert np.abs(np.subtract(marks, drawing.OFF_OBJECT)).sum(axis=1).argmin() == own
    assert max(max(visitor.positions) for visitor in visitors) > 10


def test_a_waiting_visitor_sees_their_place(page, server, photo_path):
    ahead = Visitor(server.url, "rag-seg")
    ahead.set("Threshold", 0.33)
    with ThreadPoolExecutor() as pool, server.backend.models.turn:
        pool.submit(ahead.choose, next(iter(server.backend.examples)))
        open_tab(page, "RAG-SEG")
        choose(page, photo_path)
        expect(page.locator("#ragseg").get_by_text("queue: 1/1")).to_be_visible()
    expect(page.locator("#ragseg")).to_contain_text("Found 1 object")


def test_one_button_fetches_the_gallery(page, server, pairs_folder, monkeypatch):
    monkeypatch.setattr(server.backend, "examples", server.backend.examples)
    with page_tools.loopback_gallery(pairs_folder / "images", ["scene-03.jpg"]) as photos:
        monkeypatch.setattr(gallery, "PHOTOS", photos)
        page.get_by_role("button", name="Fetch nine example photos").click()
        expect(page.locator("[data-example]")).to_have_count(1)
    expect(page.locator("#fetch")).to_be_hidden()
    page.locator("[data-example]").click()
    expect(page.locator("#ovcos .credit")).to_contain_text("<b>Author</b> of scene-03.jpg. From OpenStax")
