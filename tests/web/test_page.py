"""The status page in headless Chromium. SCREENSHOTS names a folder for pictures of it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import PATIENCE_S, Caller, running_daemon
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

RNG = np.random.default_rng(7)
MARKUP = "<img id=injected>"


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def open(self, url, width=1200, scheme="light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.resize(width, 900)
        self.browser.get(url)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        """Empty unless it shows. One script, since a poll may replace the element at any moment."""
        script = "const node = document.querySelector(arguments[0]); return node?.checkVisibility() && node.innerText"
        return self.run(script, selector) or ""

    def wait(self, condition):
        return WebDriverWait(self.browser, PATIENCE_S, 0.05).until(lambda _: condition())

    def wait_for_state(self, state):
        self.wait(lambda: self.text("#state") == state)

    def set(self, **fields):
        self.run("for (const [id, text] of arguments[0]) document.getElementById(id).value = text", [*fields.items()])

    def multiply(self):
        self.find("#multiply").click()
        self.wait(self.find("#multiply").is_enabled)

    def multiply_json(self, body):
        self.find("#use-json").click()
        self.set(json=json.dumps(body))
        self.multiply()

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.resize(*self.run("return [innerWidth, document.documentElement.scrollHeight]"))
            self.browser.save_screenshot(Path(folder) / f"{name}.png")


@pytest.fixture(scope="module")
def browser():
    # Given no driver, Selenium would download one.
    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("it needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    # The sandbox cannot start as root or in most containers. No name resolves, so only the daemon is reached.
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """Fails on a script error or a breach of the content security policy."""
    yield Page(browser)
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def dashboard(page, daemon):
    page.open(daemon.url)
    page.wait_for_state("ready")
    return page


def test_it_lists_devices_and_follows_the_store(dashboard, daemon):
    device = daemon.get("/v1/devices").json()["devices"][0]
    shown = dashboard.text("#devices")
    for fact in (device["name"], *device["dtypes"], *device["kernels"], f"{device['limits']['max_work_group_size']:,}"):
        assert fact in shown
    assert "0 of 1,024" in dashboard.text("#meters")

    daemon.put("/v1/matrices/weights?dtype=f32", json=RNG.random((16, 48)).tolist()).raise_for_status()
    dashboard.wait(lambda: "weights\t16 × 48\tf32\t3 KiB" in dashboard.text("#matrices"))
    daemon.delete("/v1/matrices/weights").raise_for_status()
    dashboard.wait(lambda: dashboard.text("#matrices").startswith("None"))
    fetched = dashboard.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert fetched and all(url.startswith(daemon.url) for url in fetched)


def test_plots_follow_the_load(dashboard, daemon):
    assert "idle" in dashboard.text("#plot-done")
    daemon.post("/v1/matmul", json={"a": RNG.random((9, 30)).tolist(), "b": RNG.random((30, 7)).tolist()})
    dashboard.wait(lambda: all("peak" in dashboard.text(f"#plot-{name}") for name in ("done", "flops", "mean")))
    dashboard.wait(lambda: dashboard.text("#plot-done strong") == "0/s")
    assert dashboard.run("return document.querySelector('#plot-done .line:last-child').getBBox().height") == 100


def test_percentiles_interpolate_as_prometheus_does(dashboard):
    buckets = "[[1, 10], [5, 90], [Infinity, 100]].map(([boundMs, count]) => ({boundMs, count}))"
    assert dashboard.run(f"return [0.05, 0.5, 0.99].map(share => quantileMs({buckets}, share))") == [0.5, 3, 5]


def test_a_typed_product_shows_its_result_and_timings(dashboard):
    a, b = RNG.integers(-(2**30), 2**30, (3, 5)), RNG.integers(-(2**30), 2**30, (5, 2))
    dashboard.multiply_json({"a": a.tolist(), "b": b.tolist(), "dtype": "i64"})
    assert json.loads(dashboard.text("#result")) == (a @ b).tolist()
    assert "3 × 2 i64" in dashboard.text("#summary")
    rows = [row.split("\t") for row in dashboard.text("#outcome table").splitlines()[1:]]
    assert [row[0] for row in rows] == ["receive", "queue", "compile", "upload", "kernel", "download", "other"]
    assert sum(int(row[2].rstrip("%")) for row in rows) == pytest.approx(100, abs=4)


def test_random_products_run_in_every_type(dashboard, daemon):
    dashboard.set(m=3, k=7, n=5)
    for dtype in daemon.get("/v1/devices").json()["devices"][0]["dtypes"]:
        Select(dashboard.find("#dtype")).select_by_visible_text(dtype)
        dashboard.multiply()
        assert f"3 × 5 {'i32' if dtype == 'i8' else dtype} · " in dashboard.text("#summary")


def test_the_daemon_chooses_unless_the_user_does(dashboard):
    menus = [dashboard.find(menu).get_property("value") for menu in ("#dtype", "#device", "#kernel")]
    assert menus == ["f32", "auto", "auto"]
    dashboard.set(m=3, k=7, n=5, kernel="naive")
    dashboard.run("return refreshLists()")
    dashboard.multiply()
    assert "3 × 5 f32 · naive" in dashboard.text("#summary")


def test_bad_input_is_explained_and_stays_text(dashboard):
    for size, cause in (("0", "from 1 up"), ("1.5", "whole"), ("", "whole"), ("1000000", "at most 16 MiB")):
        dashboard.set(m=size)
        dashboard.multiply()
        assert cause in dashboard.text("#failure")
    dashboard.multiply_json({"a": [[1]], "b": [[1]], MARKUP: 1})
    assert dashboard.text("#failure") == f"400 bad_request: unknown option '{MARKUP}'"
    assert dashboard.run("return document.getElementById('injected')") is None
    dashboard.multiply_json({"a": [[2]], "b": [[3]]})
    assert (dashboard.text("#failure"), dashboard.text("#result")) == ("", "[[6]]")


def test_it_asks_for_the_token(page, guarded_daemon):
    page.open(guarded_daemon.url)
    page.wait_for_state("locked")
    assert page.text("#dashboard") == page.text("#refusal") == ""
    page.find("#token").send_keys("wrong\n")
    page.wait(lambda: page.text("#refusal"))
    page.photograph("token")
    page.find("#token").send_keys(f" {guarded_daemon.token} \n")
    page.wait_for_state("ready")
    page.browser.refresh()
    page.wait_for_state("ready")
    page.multiply_json({"a": [[2]], "b": [[3]]})
    assert page.text("#result") == "[[6]]"
    page.find("#forget").click()
    page.wait_for_state("locked")


def test_it_shows_the_operator_every_caller_and_a_caller_itself(page, tmp_path):
    (tmp_path / "tokens").write_text("chief\nfinder name=search store=2M weight=3\nseller name=ads\n")
    with running_daemon("--token-file", tmp_path / "tokens") as address, Caller(address, "finder") as search:
        search.put("/v1/matrices/w?dtype=f32", json=RNG.random((16, 48)).tolist()).raise_for_status()
        search.post("/v1/matmul?a=w&b=w&trans_b=true").raise_for_status()
        page.open(search.url)
        for token, names in (("chief", ["search", "ads", "operator"]), ("finder", ["search"])):
            page.wait_for_state("locked")
            page.find("#token").send_keys(f"{token}\n")
            page.wait_for_state("ready")
            rows = [row.split("\t") for row in page.text("#callers").splitlines()[1:]]
            assert [row[0] for row in rows] == names
            assert (rows[0][1], rows[0][3]) == ("3", "3 KiB of 2 MiB") and rows[0][2].endswith("s")
            page.photograph(f"callers-{token}")
            script = "showCallers({caller: {...seen.status.caller, name: arguments[0]}}); return $('callers').innerText"
            assert MARKUP in page.run(script, MARKUP)
            page.find("#forget").click()


def test_it_shows_an_outage_and_recovers(page):
    with running_daemon() as address:
        page.open(f"http://{address}")
        page.wait_for_state("ready")
    page.wait_for_state("unreachable")
    assert f"{address} does not answer" in page.text("#trouble")
    page.multiply()
    assert "did not answer" in page.text("#failure")
    page.photograph("unreachable")
    with running_daemon("--listen", address):
        page.wait_for_state("ready")
        assert page.text("#trouble") == ""


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (800, "dark"), (340, "dark")])
def test_it_fits_the_screen_and_its_scheme(page, daemon, width, scheme):
    daemon.put(f"/v1/matrices/{'long_name' * 14}", json=[[1, 2]]).raise_for_status()
    page.open(daemon.url, width, scheme)
    page.wait_for_state("ready")
    page.multiply_json({"a": RNG.random((12, 3)).tolist(), "b": RNG.random((3, 12)).tolist()})
    assert page.run("return document.documentElement.scrollWidth") <= width
    red = page.run("return Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")
    assert (red < 128) == (scheme == "dark")
    page.photograph(f"{scheme}-{width}")
