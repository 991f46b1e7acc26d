"""The explorer in a real browser: inside JupyterLab, and as a page of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import HOSTILE_NAMES, address_of, hostile_bytes

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 90  # seconds

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture
def page():
    """A browser tab. The test fails if it logs an error, or asks for anything from elsewhere."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 2000})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda r: faults.append(r.request.url)
        )
        yield page
        browser.close()
    assert faults == []


@pytest.fixture
def lab(tmp_path):
    """What a running `gfxflow lab sample:tour` says of itself: its url, token and so on."""
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **dict.fromkeys(homes, str(tmp_path))}
    offline = {
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
        "news_url": None,
    }
    (tmp_path / "jupyter_lab_config.json").write_text(json.dumps({"LabApp": offline}))
    command = [sys.executable, "-m", "gfxflow", "lab", "sample:tour", "--no-browser", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not list(tmp_path.glob("jpserver-*-open.html")):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())
        finally:
            server.terminate()


def row(page, address):
    return page.locator(f'.gf-stage text[data-address="{address}"]')


def test_exploring_a_call_in_jupyterlab(lab, page, tour):
    assert lab["url"].startswith("http://127.0.0.1:")
    page.goto(f"{lab['url']}?token={lab['token']}")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{lab['url']}api/contents"
        )
    expect(page.locator(".gf-card").first).to_contain_text("sample:tour")
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu-item[data-command="runmenu:run-all"]').click()

    page.get_by_label("Search the functions").fill("activ")
    expect(page.locator(".gf-results [role=option]")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator(".gf-title b")).to_have_text("activate(float*, int)")
    page.locator(".gf-sites .gf-link").click()
    expect(page.locator(".gf-site")).to_be_visible()
    page.locator(".gf-frame").press("Escape")
    expect(page.locator(".gf-site")).to_have_count(0)
    row(page, address_of(tour.function("activate"), "s_swappc_b64")).click()
    targets = page.locator(".gf-targets .gf-link")
    expect(targets).to_have_text([re.compile("softsign"), re.compile("relu")])
    expect(page.locator(".gf-site")).to_contain_text("✓ proven")

    targets.last.click()
    expect(page.locator(".gf-title b")).to_have_text("relu(float)")
    editor = page.locator(".jp-CodeCell .cm-content").last
    editor.fill("print('selected', hex(explorer.address), explorer.function.demangled)")
    page.keyboard.press("Control+Enter")
    selected = f"selected {tour.function('relu').address:#x} relu(float)"
    expect(page.locator(".jp-OutputArea-output").last).to_have_text(selected)


def test_a_saved_page_works_without_python(page, run, tour, tmp_path):
    path = tmp_path / "page.html"
    assert run("cfg", tour.source, "-f", "saxpy", "-o", path).status == 0
    page.goto(path.as_uri())
    saxpy = tour.function("saxpy")
    multiply = address_of(saxpy, "v_fmac_f32")
    row(page, multiply).click()
    for role, expected in (("definition", "pred"), ("use", "succ")):
        lit = page.locator(f'[data-role="{role}"]').evaluate_all(
            "all => all.map(e => +e.dataset.address)"
        )
        assert set(lit) == set(getattr(saxpy.dataflow(), expected)[multiply])

    page.get_by_label("Shade the blocks").select_option("depth")
    expect(page.locator("text.gf-shade")).to_have_text(["loop depth 1"])
    before = row(page, multiply).bounding_box()
    page.mouse.move(20, 400)
    page.mouse.down()
    page.mouse.move(70, 400)
    page.mouse.up()
    assert row(page, multiply).bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.get_by_label("Zoom in").click()
    assert row(page, multiply).bounding_box()["width"] > before["width"] * 1.2

    (tmp_path / "hostile.co").write_bytes(hostile_bytes())
    run("cfg", tmp_path / "hostile.co", "-f", "main", "-o", path)
    page.goto(path.as_uri())
    for name in HOSTILE_NAMES[:2]:
        expect(page.locator(".gf-panel")).to_contain_text(name)
        expect(page.locator(".gf-stage")).to_contain_text(name)
    assert page.locator("img").count() == 0
