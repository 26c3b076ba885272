"""The pages as a person meets them, in Chromium."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from streamcheck.config.loader import load_config
from streamcheck.scheduler.backfills import BackfillOptions
from tests.web import showcase
from tests.web.conftest import ORDERS
from tests.web.showcase import BLIZZARD
from tests.web.sites import served

MARKUP = """</title></pre>"'><i id=injected>{{ 7*7 }}"""

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def flights(browser, tmp_path_factory):
    with served(load_config(showcase.build(tmp_path_factory.mktemp("showcase")))) as site:
        yield site


@pytest.fixture
def visit(browser):
    """Opens a site in a new window. No page may load anything from elsewhere, or break its own security policy."""
    faults = []
    with ExitStack() as windows:

        def visit(site, path="", **options):
            page = windows.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
            page.goto(site.url + path)
            return page

        yield visit
    assert faults == []


@pytest.mark.parametrize("scripts", [True, False])
def test_from_the_grid_to_the_blizzard(visit, flights, scripts):
    page = visit(flights, java_script_enabled=scripts)
    expect(page.locator("h1")).to_have_text("2 of 7 datasets need attention")
    page.get_by_role("row").filter(has_text="flights").get_by_role("link", name=f"{BLIZZARD}: fail").click()
    volume, shape = page.get_by_role("article").all()
    expect(volume).to_contain_text("COUNT(dep_time) fell from 911 to 458")
    expect(shape.locator("pre")).to_contain_text('"tailnum" IS NULL')
    expect(shape.get_by_role("columnheader")).to_have_text(["carrier", "flight", "origin", "dest"])

    page.get_by_label("Breadcrumb").get_by_role("link", name="flights").click()
    chart = page.get_by_role("figure").first
    expect(chart).to_contain_text("COUNT(dep_time)")
    expect(chart.locator(".mark.fail")).to_have_count(2)
    chart.locator(".mark.fail").last.click()
    expect(page.get_by_role("article").first).to_contain_text("fell from 680 to 291")


def test_choosing_an_owner_filters_the_grid(visit, flights):
    page = visit(flights)
    page.get_by_label("Owner").select_option("ground-services")
    expect(page.locator(".grid tbody th a")).to_have_text(["kennedy", "la_guardia", "newark"])
    page.get_by_role("link", name="2013-02-09: accepted").first.click()
    expect(page.locator("main")).to_contain_text("The airport was closed by snow.")


def test_a_run_shows_its_steps(visit, flights):
    page = visit(flights, "datasets/routes")
    page.get_by_role("link", name=f"{showcase.LAST}: pass").first.click()
    expect(page.locator(".step")).to_contain_text(["list_routes", "announce"])


def test_the_sql_can_be_copied(visit, flights):
    page = visit(flights, permissions=["clipboard-read", "clipboard-write"])
    page.locator("#problems a").last.click()
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith('SELECT * FROM "flights"')


def test_statuses_differ_in_shape(visit, flights):
    tiles = visit(flights).locator(".legend").last.locator("use")
    shapes = tiles.evaluate_all("uses => uses.map(use => document.querySelector(use.href.baseVal).innerHTML)")
    assert len(set(shapes)) == len(shapes) == 6


def test_every_page_fits_a_phone_in_light_and_dark(visit, flights):
    page = visit(flights, viewport={"width": 360, "height": 740})
    newest = page.get_by_role("link", name=f"{showcase.LAST}: error").last
    assert newest.bounding_box()["x"] < 360, "the grid starts at its newest date"
    for path in ("", "datasets/flights", page.locator("#problems a").last.get_attribute("href"), "nowhere"):
        page.goto(flights.url + path)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
            assert (red < 128) == (scheme == "dark")


def test_markup_shows_as_text(visit, open_site, sqlite):
    sqlite.create("notes", {"ds": "text", "note": "text"}, [("2026-03-01", MARKUP)])
    checks = [
        {"name": MARKUP, "type": "value", "sql": "SELECT note FROM notes", "pass_value": 1, "labels": {MARKUP: MARKUP}},
        {"type": "table", "checks": {MARKUP: {"check_statement": "note = '<i id=injected>'"}}},
    ]
    step = {"name": MARKUP, "job": ["echo", "<i id=injected>"]}
    dataset = {"table": "notes", "owner": MARKUP, "runbook": "javascript:alert(1)", "sample_columns": "note"}
    project, site = open_site({"notes": dataset | {"checks": checks, "on_fail": [step]}})
    run = project.run("notes", "2026-03-01")
    project.runner.accept("notes", "2026-03-01", MARKUP)
    page = visit(site, "healthz")
    for path in ("", f"?q={MARKUP}", "datasets/notes", f"runs/{run.run_id}", f"?end={MARKUP}"):
        page.goto(site.url + path)
        assert "<i id=injected>" in page.locator("main").text_content()
        expect(page.locator("#injected, a[href^=javascript]")).to_have_count(0)


def test_a_backfill_advances_without_a_reload(visit, open_site):
    project, site = open_site({"orders": ORDERS | {"before": [{"job": ["true"]}]}}, http_token="a-token")
    page = visit(site, "datasets/orders", http_credentials={"username": "me", "password": "a-token"})
    page.clock.install()
    page.reload()
    seen = []

    def watch(run):
        page.clock.fast_forward(10_000)
        if not seen:
            expect(page.locator("#work")).to_contain_text(re.compile(r"Backfill.*[1-3] of 4(?!, stopped)", re.S))
        seen.append(run)

    plan = project.runner.plan_backfill("orders", "2026-03-01", "2026-03-04", BackfillOptions())
    project.runner.carry_out(plan, watch)
    expect(page.locator("#dates a.tile")).to_have_count(4)
    expect(page.locator("progress")).to_have_count(0)


def test_a_page_that_cannot_refresh_says_so(visit, open_site):
    page = visit(open_site()[1])
    page.clock.install()
    page.reload()
    page.context.set_offline(True)
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
