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

import gfxflow
from gfxflow.view.theme import colour
from tests.programs import HOSTILE_NAMES, address_of, hostile_bytes, looping_function

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 90  # seconds

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A browser tab. The test fails if it logs an error, or asks for anything from elsewhere."""
    faults = []
    page = browser.new_page(viewport={"width": 1400, "height": 2000})
    page.set_default_timeout(PATIENCE * 1000)
    expect.set_options(timeout=PATIENCE * 1000)
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda r: faults.append(r.request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def looping_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "page.html"
    looping_function().explore().save(path)
    return path.as_uri()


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
    command = [sys.executable, "-m", "gfxflow", "lab", "sample:tour", "--target=gfx942"]
    command += ["--no-browser", "--port=0"]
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
            try:
                server.wait(PATIENCE)
            finally:
                server.kill()


def row(page, address):
    return page.locator(f'.gf-stage text[data-address="{address}"]')


def line(page, address):
    return page.locator(f'.gf-line[data-address="{address}"]')


@pytest.mark.sweep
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

    page.get_by_label("Go back").click()
    expect(targets).to_have_count(2)
    page.get_by_label("Search the functions").fill("matmul")
    page.keyboard.press("Enter")
    expect(page.locator(".gf-title b")).to_contain_text("matmul")
    page.get_by_text("Hottest loop", exact=True).click()
    header = tour.function("matmul").loops().header[0]
    expect(page.locator(".gf-title small")).to_contain_text(f"the loop at {header:#x}")
    page.get_by_label("Go back").click()
    expect(page.locator(".gf-title small")).not_to_contain_text("the loop")
    page.get_by_label("Go back").click()
    expect(page.locator(".gf-results [role=option]")).to_have_text([re.compile("matmul")])

    page.get_by_role("menuitem", name="Kernel", exact=True).click()
    page.locator('.lm-Menu-item[data-command="kernelmenu:restart"]').click()
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(page.locator(".gf-message")).to_contain_text("The kernel has restarted")
    # A server that is stopped while it restarts a kernel never ends.
    editor.fill("print('restarted', 6 * 7)")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".jp-OutputArea-output").last).to_have_text("restarted 42")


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
        expect(page.locator(".gf-listing")).to_contain_text("s_call_b64")
    assert page.locator("img").count() == 0


def test_the_peak_on_screen_is_pythons_with_a_tie_and_in_a_part(page, looping_page, run, tmp_path):
    function = looping_function()
    pressure = function.pressure()
    peak = pressure.peak
    assert pressure.address[pressure.vgprs == peak.vgprs].min() < peak.address  # a tie
    function._owner.save(tmp_path / "loop.co")
    run("cfg", tmp_path / "loop.co", "--loop", "hottest", "-o", tmp_path / "loop.html")
    words = f"{peak.address:x} {peak.text}{peak.sgprs} SGPRs, {peak.vgprs} VGPRs"
    for url in (looping_page, (tmp_path / "loop.html").as_uri()):
        page.goto(url)
        expect(page.locator(".gf-peak .gf-link")).to_have_text(words)
    expect(page.locator(".gf-title small")).to_contain_text("the loop at")
    assert row(page, peak.address).count() == 0
    page.locator(".gf-peak .gf-link").click()
    expect(row(page, peak.address)).to_be_in_viewport()
    expect(line(page, peak.address)).to_contain_text("peak")


def test_a_folded_loop_and_a_long_block_unfold(page, monkeypatch, tmp_path):
    monkeypatch.setattr("gfxflow.view.cfg.OVERVIEW_BOXES", 6)  # the loop gets one of them
    function = looping_function()
    (loop,) = function.loops().itertuples()
    function.explore().save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    hidden = address_of(function, "v_not_b32", 20)
    expect(row(page, function.address)).to_be_visible()
    assert row(page, hidden).count() == 0
    before = row(page, function.address).bounding_box()
    page.locator(".gf-stage text.gap").first.click()
    expect(row(page, hidden)).to_be_in_viewport()
    assert row(page, function.address).bounding_box() == pytest.approx(before, abs=1)

    page.get_by_label("Go back").click()
    page.get_by_label("Fit the graph").click()
    page.locator(".gf-stage .folded", has_text="folded loop").locator(".title").click()
    expect(page.locator(".gf-stage text[data-address]")).to_have_count(loop.instructions)
    expect(page.locator(".gf-stage .folded, .gf-stage .gap")).to_have_count(0)
    expect(row(page, loop.header)).to_be_in_viewport()
    expect(line(page, loop.header)).to_be_in_viewport()


def test_the_listing_keeps_in_step_and_definitions_lead_out_of_the_picture(page, looping_page):
    function = looping_function()
    header = int(function.loops().header[0])
    page.set_viewport_size({"width": 1024, "height": 700})
    page.goto(looping_page)
    page.get_by_label("Fit the graph").click()
    page.locator(f'.gf-stage text[data-loop="{header}"]').click()
    expect(page.locator(".gf-loops .gf-link")).to_have_attribute("aria-current", "true")
    for control in page.locator(".gf-tools :is(button, input, select), .gf-zoom button").all():
        expect(control).to_be_in_viewport(ratio=1)

    line(page, header).hover()
    page.mouse.wheel(0, 17 * 300)
    further = address_of(function, "v_mul_f32", 310)
    expect(line(page, further)).to_be_in_viewport()
    expect(row(page, further)).to_be_in_viewport()
    for panes, shown in (("graph", row), ("listing", line), ("both", row)):
        page.get_by_label("Choose the panes").select_option(panes)
        expect(shown(page, further)).to_be_in_viewport()
    row(page, further).hover()
    page.mouse.wheel(0, -17 * 300)
    line(page, header).click()

    texts = dict(function.instructions()[["address", "text"]].itertuples(index=False))
    writes = sorted(reaching(function.dataflow(), header))
    assert len(writes) > 32  # so they pass through a join
    definitions = page.locator(".gf-definitions .gf-link")
    expect(definitions).to_have_text([f"{address:x} {texts[address]}v0" for address in writes])
    assert row(page, writes[5]).count() == 0
    definitions.nth(5).click()
    expect(row(page, writes[5])).to_be_in_viewport()
    expect(line(page, writes[5])).to_have_attribute("data-role", "selected")
    page.get_by_label("Go back").click()
    expect(definitions.nth(5)).to_be_in_viewport()
    expect(page.locator(".gf-title small")).to_contain_text("the loop at")


def reaching(graph, node):
    for write in graph.pred[node]:
        yield from [write] if isinstance(write, int) else reaching(graph, write)


def test_a_saved_page_keeps_its_selection_and_its_colours(page, tour, tmp_path):
    explorer = tour.explore("length(float, float)")
    explorer.address, explorer.shade = address_of(explorer.function, "s_swappc_b64", 1), "pressure"
    explorer.save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".gf-site")).to_contain_text(f"The call at {explorer.address:#x}")
    assert page.locator(".gf-stage .box.grey .gf-shade").count() > 0
    for selector, hue in ((".gf-shade", "red"), (".gf-stage text:text('proven')", "green")):
        fills = page.locator(selector).evaluate_all("a => a.map(e => getComputedStyle(e).fill)")
        assert set(fills) == {f"rgb{tuple(bytes.fromhex(colour(hue)[1:]))}"}


def test_a_page_says_when_it_had_no_room_for_a_picture(page, monkeypatch, tmp_path):
    monkeypatch.setattr("gfxflow.api.views.PAGE_PICTURES", 2)
    function = looping_function()
    function.explore().save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.locator(".gf-stage text.gap").first.click()
    expect(page.locator(".gf-message")).to_contain_text("no room")
    hidden = address_of(function, "v_not_b32", 250)
    page.get_by_label("Go to an address").fill(f"{hidden:x}")
    page.keyboard.press("Enter")
    expect(line(page, hidden)).to_be_in_viewport()


def test_a_diffs_page_names_both_builds_and_fits_the_window(page, run, tmp_path):
    after = gfxflow.load("sample:tour", "gfx1250")
    after.save(tmp_path / "after.co")
    path = tmp_path / "diff.html"
    assert run("diff", "sample:tour", tmp_path / "after.co", "-f", "matmul", "-o", path).status == 0
    page.set_viewport_size({"width": 1024, "height": 700})
    page.goto(path.as_uri())
    for words in (f"Before: {after.source}", f"After: {tmp_path / 'after.co'}", "gfx1250"):
        expect(page.locator(".gf-card")).to_contain_text(words)
    assert page.locator(".gf-sides svg").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 1024


def test_selecting_a_wait_shows_its_loads(page, tour, tmp_path):
    saxpy = tour.function("saxpy")
    wait = saxpy.waits().iloc[0]
    saxpy.explore().save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    expect(line(page, wait.address)).to_contain_text(f"waits for {saxpy.address:#x}")
    expect(line(page, wait.address).locator(".gf-live")).to_have_text("1")
    line(page, wait.address).click()
    expect(page.locator(".gf-awaited .gf-link")).to_contain_text("s_load_dwordx2")
    expect(line(page, saxpy.address)).to_have_attribute("data-role", "definition")
