"""app.py as a Space runs it, with the real package `spaces`: on CPU hardware, and on ZeroGPU."""

import re
import sys

import pytest
from playwright.sync_api import expect

from camo_space import pipeline
from camo_space.benchmark.visitor import Visitor
from camo_space.runtime.converted import convert_missing
from camo_space.synthetic import generate_scene
from tests import page_tools
from tests.page_tools import changes, choose, click_at, download, iou, mask_in, open_tab, picture
from tests.zero_gpu.space import Scheduler, copy_weights, running_space

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Space runs on Linux, and `spaces` reads /proc")


@pytest.fixture(scope="module", autouse=True)
def converted():
    """The Space is offline, and has only some of the weights."""
    for find in (pipeline("rag-seg", device="cpu"), pipeline("ovcos", preset="accurate", device="cpu")):
        convert_missing(find.converted_files)


@pytest.fixture(scope="module")
def browser():
    with page_tools.chromium() as started:
        yield started


def use_every_tab(page, pairs_folder):
    page.locator("[data-example]").click()
    expect(page.locator("#ovcos")).to_contain_text("Found 1 object")
    names = page.get_by_label("Names to choose from")
    names.fill("a beetle of no kind")
    names.press("Enter")
    expect(page.locator("#ovcos-names")).to_contain_text("a beetle of no kind")
    assert mask_in(download(page, "Mask")).any()

    open_tab(page, "RAG-SEG")
    changes(picture(page, "ragseg"), lambda: click_at(picture(page, "ragseg"), 0.1, 0.1))
    changes(
        page.locator("#ragseg .picture").nth(2), lambda: page.get_by_label("range slider for Threshold").fill("0.6")
    )
    open_tab(page, "COD + SOD")
    expect(page.locator("#joint .picture")).to_have_count(3)
    open_tab(page, "Learn")
    open_tab(page, "Step by step")
    expect(page.locator("#steps .picture")).to_have_count(4)

    open_tab(page, "Databases")
    for box, kind in (("#build-photos", "images"), ("#build-masks", "masks")):
        page.locator(f"{box} input[type=file]").set_input_files(sorted((pairs_folder / kind).iterdir())[:5])
        expect(page.locator(f"{box} .download")).to_have_count(5)
    page.get_by_role("button", name="Build", exact=True).click()
    expect(page.locator("#built-card pre")).to_contain_text("Score on")
    assert download(page, "Database").read(2) == b"PK"


def test_a_cpu_space_imports_no_torch_and_offers_only_fast(browser, pairs_folder, photo_path, tmp_path):
    with running_space(tmp_path, photo_path) as url, page_tools.visit(browser, url, on_space=True) as page:
        use_every_tab(page, pairs_folder)
        assert not page.locator("#accurate").count()
        # As from a browser that was given an accurate answer before the server lost it.
        visitor, example = Visitor(url), page.locator("[data-example]").get_attribute("data-example")
        visitor.set("Accurate", {"photo": example})
        assert "This is the fast answer" in visitor.choose(example)
    log = (tmp_path / "log").read_text()
    assert "server cpu" in log and "import" not in log and "dinov2-base" not in log


def test_on_zero_gpu_only_accurate_costs_quota_and_fast_goes_on_without_it(browser, pairs_folder, photo_path, tmp_path):
    weights, scheduler = copy_weights(tmp_path), Scheduler()
    with (
        scheduler.serving() as address,
        running_space(tmp_path, photo_path, SPACES_ZERO_GPU="true", SPACES_ZERO_DEVICE_API_URL=address) as url,
        page_tools.visit(browser, url, on_space=True) as page,
    ):
        # A visitor's database with a new query size is converted from these.
        assert len(weights) == 3 and all(file.exists() for file in weights)
        use_every_tab(page, pairs_folder)
        assert [path for path, _ in scheduler.requests] == ["/startup-report"]

        open_tab(page, "OVCOS")
        stage, fast = page.locator("#ovcos"), download(page, "Mask")
        for scheduler.gpu, cause in ((None, "used up"), ("absent", "or failed")):
            page.locator("#accurate").click()
            expect(stage).to_contain_text(re.compile(f"Found 1 object.*fast preset.*{cause}.*the fast answer", re.S))
        unchanged = download(page, "Mask")
        assert (unchanged.name, unchanged.read()) == ("scene-00-mask.png", fast.getvalue())

        scheduler.gpu = "cpu"
        page.locator("#accurate").click()
        expect(stage).to_contain_text("accurate preset", timeout=4 * page_tools.PATIENCE_MS)
        accurate = download(page, "Mask")
        assert accurate.name == "scene-00-accurate-mask.png" and accurate.getvalue() != fast.getvalue()
        assert iou(mask_in(accurate), generate_scene(0)[1]) > 0.9

        changes(picture(page, "ovcos"), lambda: click_at(picture(page, "ovcos"), 0.1, 0.1))
        page.get_by_role("button", name="Broad groups").click()
        expect(page.locator("#ovcos-names")).not_to_contain_text("a beetle of no kind")
        for preset in ("fast", "accurate"):
            page.locator(f"#{preset}").click()
            expect(stage).to_contain_text(f"{preset} preset")
        choose(page, pairs_folder / "images" / "scene-01.jpg")
        expect(stage).to_contain_text("fast preset")

    assert [query["durationSeconds"] for query in scheduler.asked("/schedule")] == ["10"] * 3
    assert [query["fail"] for query in scheduler.asked("/release")] == ["true", "false"]
    log = (tmp_path / "log").read_text()
    assert {line[:11] for line in log.splitlines() if "dinov2-base" in line} == {"worker cuda"}
    assert "server cuda" not in log and "import torch" in log
