"""From a message's link to the cause, and on to a recheck, an acceptance or a mute."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from playwright.sync_api import expect

from streamcheck.scheduler import rechecks, retries
from streamcheck.store import arrivals
from tests.scheduler.rig import Rig, day, eventually
from tests.services.inbox import Inbox
from tests.services.server import HOST
from tests.services.web_server import WebServer
from tests.web.conftest import VOLUME, refresh
from tests.web.sites import Site, served
from tests.worker.workers import WorkerProcess

AMOUNTS = {"name": "amounts", "type": "interval", "days_back": -1, "metrics_thresholds": {"AVG(amount)": 1.5}}
SIGNED = {"by": "Ana", "reason": "it is right"}


class Story:
    """One app in one country sends cents. That fails `orders` on 3 March, and `revenue` after it."""

    def __init__(self, rig, prefix="", orders=(), **settings):
        self.rig, self.inbox = rig, rig.enter_context(Inbox())
        rig.now = datetime.now(UTC) + timedelta(minutes=10)  # what the page asks for is due
        rig.warehouse.create("orders", {"ds": "text", "country": "text", "channel": "text", "amount": "bigint"}, [])
        datasets = {
            "orders": {"checks": [AMOUNTS], "owner": "payments", **dict(orders)},
            "revenue": {"table": "orders", "checks": [AMOUNTS], "depends_on": ["orders"]},
        }
        settings["notify"] = [{"url": self.inbox.hook}]
        rig.configure(settings, **datasets)
        self.site = rig.enter_context(served(rig.config, prefix))
        rig.configure(settings | {"public_url": self.site.url}, **datasets)
        self.runner = rig.runner()
        for number in (1, 2, 3):
            self.load(number, cents=number == 3)
            self.root, self.dependent = (self.runner.run(name, day(number)) for name in datasets)
        self.run, self.incident = f"runs/{self.root.run_id}", f"incidents/{self.root.incident}"

    def load(self, number, cents=False):
        self.rig.warehouse.execute(f"DELETE FROM orders WHERE ds = '{day(number)}'")
        segments = [(country, channel) for country in ("US", "DE", "FR") for channel in ("web", "ios", "android")]
        rows = [
            (day(number), *segment, (20 + row % 7) * (100 if cents and segment == ("US", "android") else 1))
            for segment in segments
            for row in range(40)
        ]
        self.rig.warehouse.insert("orders", rows)

    def accept(self, path, headers=(), **form):
        seen = self.site.api(path)["offer"]["seen"]
        return self.site.post(path, {"action": "accept", "seen": seen, **SIGNED, **form}, **dict(headers))

    def is_accepted(self, name="orders"):
        return self.rig.standing(name, day(3)).accepted_at is not None


@pytest.fixture
def rig(sqlite, tmp_path):
    with Rig(sqlite, f"sqlite:///{tmp_path}/store.db") as rig:
        yield rig


@pytest.fixture
def story(sqlite, store_url):
    """On PostgreSQL it is also behind a proxy."""
    with Rig(sqlite, store_url) as rig:
        yield Story(rig, "data/checks/" if store_url.startswith("postgres") else "")


def send(page, action, reason, *ticked, by="Ana"):
    page.locator("summary").get_by_text(action, exact=True).click()
    form = page.get_by_role("form", name=action, exact=True)
    for label in ticked:
        form.get_by_label(label).check()
    form.get_by_label("Reason").fill(reason)
    if by:
        form.get_by_label("Your name").fill(by)
    form.get_by_role("button").click()


def test_from_the_message_to_the_cause_and_a_recheck(visit, story):
    [message] = story.inbox.posts
    page = visit(story.site, re.search(r"runs/[\w-]+", message["message"])[0])
    expect(page.locator(".cause")).to_contain_text("country = 'US'")
    expect(page.locator(".cause")).to_contain_text("channel = 'android'")
    assert page.get_by_role("article").locator(".message").text_content().endswith("the limit is 1.5")
    expect(page.get_by_role("article").locator("pre")).to_contain_text("AVG(amount)")

    story.load(3)
    page.locator(".incident h3 a").click()
    send(page, "Recheck", "divided by 100", "Also the 1 date downstream")
    expect(page).to_have_url(story.site.url + story.incident)
    expect(page.locator("#work")).to_contain_text("No worker is running")
    expect(page.locator("#work")).to_contain_text("Ana asked for a recheck: divided by 100")

    story.rig.worker()
    eventually(lambda: story.inbox.titles[1:] == [f"Resolved: orders {day(3)}"])
    refresh(page)
    expect(page.locator("#dates .badge")).to_have_text(["Passed", "Passed"])
    expect(page.locator("#act")).to_have_count(0)
    page.goto(story.site.url + story.run)
    page.get_by_role("link", name="See its latest run").click()
    expect(page.locator("#standing")).to_have_text("Ana asked for this run: divided by 100")
    with story.rig.store.reading() as connection:
        assert arrivals.newest(connection, "orders", 10) == {}, "no deadline is learnt from it"


def test_an_incident_is_accepted_as_the_new_normal_without_scripts_or_a_worker(visit, story):
    page = visit(story.site, java_script_enabled=False)
    card = page.locator(".incident")
    for words in (f"orders {day(3)}", "AVG(amount) rose from", "'android'", "Affects 1 dataset downstream: revenue"):
        expect(card).to_contain_text(words)
    card.get_by_role("link").first.click()
    expect(page.locator("form", has_text="As the new normal")).to_contain_text("in amounts: AVG(amount).")
    send(page, "Accept", "prices went up", "As the new normal")
    expect(page.locator("#dates .why")).to_have_text(["prices went up Ana, just now"] * 2)
    eventually(lambda: story.inbox.titles[1:] == [f"Closed: orders {day(3)}"])
    page.get_by_label("Breadcrumb").get_by_role("link", name="orders").click()
    expect(page.locator("#faults")).to_contain_text(re.compile("New normal.*by Ana just now: prices went up", re.S))
    story.load(4, cents=True)
    assert [story.runner.run(name, day(4)).status for name in ("orders", "revenue")] == ["pass", "pass"]


def test_a_check_is_muted_and_unmuted(visit, story):
    story.runner.mute("orders", check="not_empty", until="1d", reason="another one")
    page = visit(story.site, f"{story.run}?owner=payments")
    send(page, "Mute", "a migration")
    expect(page).to_have_url(f"{story.site.url}{story.run}?owner=payments#mutes")
    story.runner.mute("orders", until="2d", reason="all of them", by="Bob")
    assert story.is_accepted()
    page.goto(story.site.url)
    expect(page.locator("#mutes")).to_contain_text(re.compile(r"orders amounts\s+a migration Ana, just now; until"))
    page.locator("#mutes").get_by_role("link").first.click()
    every_check = page.locator("#mutes li").filter(has_text="every check")
    every_check.locator("summary").click()
    every_check.get_by_label("Reason").fill("too wide")
    every_check.get_by_role("button").click()  # the name is remembered
    expect(page.locator("#ended")).to_contain_text("Ended by Ana just now: too wide")
    assert {each["check"] for each in story.site.api("datasets")["mutes"]} == {"amounts", "not_empty"}


def test_a_dependents_rerun_is_not_accepted_unseen_either(visit, rig):
    story = Story(rig)
    page = visit(story.site, story.incident)
    page.locator("summary").get_by_text("Accept", exact=True).click()
    form = page.get_by_role("form", name="Accept")
    form.get_by_label("Reason").fill("a sale")
    form.get_by_label("Your name").fill("Ana")
    story.runner.run("revenue", day(3))
    form.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("this has changed since you opened the form")
    assert not story.is_accepted("revenue")


def test_a_failure_that_came_after_the_form_was_opened_is_not_accepted_unseen(visit, rig):
    story = Story(rig)
    page = visit(story.site, story.incident)
    page.locator("summary").get_by_text("Accept", exact=True).click()
    form = page.get_by_role("form", name="Accept")
    form.get_by_label("Reason").fill("a sale")
    story.runner.run("orders", day(4))
    refresh(page)
    expect(page.locator("#dates li")).to_have_count(3)
    form.get_by_label("Your name").fill("Ana")
    form.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("this has changed since you opened the form")
    assert not story.is_accepted()
    form.get_by_label("downstream").uncheck()
    form.get_by_role("button", name="Accept 2 dates of orders").click()
    expect(page.locator("#standing")).to_contain_text("orders has recovered or been accepted")
    assert (rig.standing("orders", day(4)).accepted_reason, story.is_accepted("revenue")) == ("a sale", False)
    assert story.accept(story.incident)[0] == 200 and story.is_accepted("revenue")


def test_a_form_on_another_site_does_nothing(browser, rig):
    story = Story(rig, http_token="a-token")
    fields = "".join(f'<input name={name} value="{value}">' for name, value in SIGNED.items())
    html = f"<form method=post action={story.site.url}datasets/orders>{fields}<input name=until value=1d>"

    class Elsewhere(WebServer):
        def respond(self, *_):
            return 200, {"Content-Type": "text/html"}, f"{html}<button name=action value=mute>".encode()

    with Elsewhere() as other, browser.new_context(http_credentials={"username": "", "password": "a-token"}) as window:
        page = window.new_page()
        page.goto(other.url)
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("came from another site")
        assert not story.is_accepted()
        page.goto(story.site.url + story.run)
        with page.expect_request(lambda request: request.method == "POST") as sent:
            send(page, "Accept", "a sale")
        expect(page.locator("#standing")).to_contain_text("a sale")
        assert story.is_accepted("revenue"), "the run that a message links to offers its dependents too"
        assert f"{sent.value.all_headers()['origin']}/" == story.site.url, "over plain HTTP, nothing else tells"


PUBLIC = "checks.example.org"
BEARER = {"Authorization": "Bearer a-token"}


@pytest.mark.parametrize(
    ("settings", "refused", "admitted"),
    [
        (
            {},
            [
                {"Sec-Fetch-Site": "cross-site"},
                {"Sec-Fetch-Site": "same-site"},
                {"Origin": "null"},
                {"Origin": "http://127.0.0.1:1"},
                {"Host": "rebound.example.org", "Origin": "http://rebound.example.org"},
                {"Host": PUBLIC},
                {"Origin": f"https://{PUBLIC}", "Sec-Fetch-Site": "same-origin"},
                {"X-Forwarded-For": "192.0.2.1, 127.0.0.1"},
                {"Forwarded": "for=192.0.2.1"},
            ],
            [{}, {"Host": "localhost:9464", "Origin": "http://localhost:9464"}],
        ),
        ({"http": "0.0.0.0:9464"}, [{}, BEARER], []),
        (
            {"http": "0.0.0.0:9464", "http_token": "a-token"},
            [{}, BEARER | {"Origin": "https://elsewhere.example.org"}],
            [BEARER, BEARER | {"Origin": f"https://{PUBLIC}"}],
        ),
    ],
)
def test_who_may_act(open_site, settings, refused, admitted):
    project, site = open_site(public_url=f"https://{PUBLIC}/data", **settings)
    form = {"action": "mute", "until": "1d", **SIGNED}
    for headers in refused:
        assert site.post("datasets/orders", form, **headers)[0] in (401, 403), headers
    assert project.runner.history("orders").mutes == []
    for headers in admitted:
        assert site.post("datasets/orders", form, **headers)[0] == 200, headers
    assert len(project.runner.history("orders").mutes) == len(admitted)


def test_a_visitor_who_may_only_look_is_told_so(open_site):
    _, site = open_site(public_url=f"https://{PUBLIC}")
    page = site.get("datasets/orders", Host=PUBLIC)[1]
    assert "set `http_token`" in page and 'method="post"' not in page


def test_a_form_that_is_refused_says_why_and_keeps_its_text(rig):
    story, markup = Story(rig), "</textarea><i id=injected>"
    for form, words in [
        ({"by": " "}, "give your name"),
        ({"reason": " "}, "give a reason"),
        ({"reason": "x" * 2001}, "may have 2,000"),
        ({"action": "drop"}, "not one of this page"),
        ({"action": "recheck", "reason": ""}, "give a reason"),
        ({"action": "mute", "until": "soon", "reason": markup}, "&lt;/textarea&gt;&lt;i id=injected&gt;</textarea>"),
        ({"action": "mute", "until": "1d", "check": markup}, "no check of orders matches"),
        ({"action": "unmute", "mute": "\0"}, "has ended already"),
    ]:
        status, page = story.accept(story.run, **form)
        assert status == 400 and words in page and markup not in page, form
    assert story.site.get(story.run, b"by=\xff")[0] == 400
    assert story.site.get(story.run, b"{}", **{"Content-Type": "application/json"})[0] == 400
    assert not (story.is_accepted() or rig.open_requests("orders"))
    assert [story.accept(story.run)[0] for _ in range(2)] == [200, 400]


def test_a_recheck_runs_steps_only_when_told_to(rig):
    story = Story(rig, orders={"before": [{"name": "load", "job": ["true"]}]})
    rig.worker()
    rig.settle()
    for steps, status, ran in [("", 400, []), ("no", 200, [[]]), ("yes", 200, [["load"]])]:
        assert story.site.post(story.incident, {"action": "recheck", "steps": steps, **SIGNED})[0] == status
        rig.settle()
        assert [[step["name"] for step in run["steps"]] for run in rig.last] == ran


def test_a_recheck_leaves_a_waiting_landing_alone(rig):
    story = Story(rig, orders={"quiet_period": "1h"})
    rig.worker()
    rig.settle()
    rig.land("orders", day(3))
    story.site.post(story.run, {"action": "recheck", **SIGNED})
    assert rig.settle() == [("orders", day(3), "fail")] and rig.last[0]["asked"] == SIGNED
    assert [each.trigger for each in rig.open_requests("orders")] == ["event"]


def test_without_kafka_the_page_runs_the_recheck_itself(visit, rig):
    story = Story(rig, kafka=None)
    page = visit(story.site, re.search(r"runs/[\w-]+", story.inbox.posts[0]["message"])[0])
    expect(page.locator(".cause")).to_contain_text("channel = 'android'")
    story.load(3)
    send(page, "Recheck", "divided by 100", "Also the 1 date downstream")
    expect(page.locator("body")).not_to_contain_text("worker")
    eventually(lambda: story.inbox.titles[1:] == [f"Resolved: orders {day(3)}"])
    page.goto(f"{story.site.url}runs/{rig.standing('orders', day(3)).run_id}")
    expect(page.locator("#standing")).to_have_text("Ana asked for this run: divided by 100")
    assert rig.open_requests("orders") == rig.open_requests("revenue") == []


def test_without_kafka_a_recheck_outlives_the_page_and_waits_for_its_upstream(rig, tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    job = {"job": ["sh", "-c", f"touch {began}; until [ -e {go} ]; do sleep 0.02; done"]}
    rig.configure({"kafka": None}, a={"upstream": "z"}, z={"on_pass": [job]})
    rig.fill("z", day(1)), rig.fill("a", day(1))
    rig.store.open()
    rechecks.recheck(rig.store, rig.config, [("a", day(1)), ("z", day(1))], checks_only=False, **SIGNED)
    with served(rig.config):
        eventually(began.exists)
    assert rig.standing("z", day(1)) is rig.standing("a", day(1)) is None
    go.touch()
    with served(rig.config):
        eventually(lambda: rig.standing("a", day(1)))
    assert [rig.standing(name, day(1)).status for name in "az"] == ["pass", "pass"]
    assert rig.open_requests("a") == rig.open_requests("z") == []


def test_without_kafka_what_an_acceptance_frees_is_run_from_the_page(visit, rig, tmp_path):
    published, built = tmp_path / "published", tmp_path / "built"
    rig.configure(
        {"kafka": None},
        orders={"on_pass": [{"job": ["touch", str(published)]}]},
        revenue={"upstream": "orders", "on_pass": [{"job": ["touch", str(built)]}]},
    )
    rig.fill("orders", day(1), amount=-1), rig.fill("revenue", day(1))
    run = rig.runner().run("orders", day(1))
    site = rig.enter_context(served(rig.config))
    page = visit(site, f"runs/{run.run_id}")
    send(page, "Accept", "refunds")
    expect(page.locator("#standing")).to_contain_text("Its on_pass steps are not done")
    assert "Its on_pass steps are not done" in site.get(f"incidents/{run.incident}")[1]
    for path in (f"runs/{run.run_id}", f"incidents/{run.incident}", "datasets/revenue"):
        assert f"Run revenue {day(1)}" in site.get(path)[1]

    send(page, "Run", "finance needs it")
    state = eventually(lambda: rig.standing("revenue", day(1)))
    assert site.api(f"runs/{state.run_id}")["run"]["asked"] == {"by": "Ana", "reason": "finance needs it"}
    assert (state.status, built.exists(), published.exists(), rig.open_requests("revenue")) == ("pass", True, False, [])
    assert site.post("datasets/revenue", {"action": "run", **SIGNED})[0] == 400


def test_a_pass_that_leaves_the_failure_standing_is_shown(rig):
    story = Story(rig, orders={"on_pass": [{"job": ["true"]}]}, kafka=None)
    story.load(3)
    story.site.post(story.run, {"action": "recheck", "steps": "no", **SIGNED})
    assert eventually(lambda: story.site.api(story.run)["overruled"])["status"] == "pass"
    for path in (story.run, story.incident):
        assert "stands until its steps have run" in story.site.get(path)[1]


def test_without_kafka_the_page_tries_a_refused_message_again(rig):
    story = Story(rig, kafka=None)
    story.inbox.status = 500
    story.accept(story.run, dependents="yes")
    eventually(lambda: story.inbox.tries > 2)
    story.inbox.status = 200
    eventually(lambda: story.inbox.titles[1:] == [f"Closed: orders {day(3)}"])


@pytest.mark.parametrize("has_worker", [True, False])
def test_a_dependents_recheck_gives_way_to_that_of_a_busy_root(rig, has_worker):
    rig.now = datetime.now(UTC) + timedelta(minutes=1)
    rig.configure({} if has_worker else {"kafka": None}, orders={}, revenue={"depends_on": ["orders"]})
    rig.fill("orders", day(1), day(2)), rig.fill("revenue", day(1))
    gate, runner = rig.gate("orders"), rig.runner()
    with ThreadPoolExecutor(1) as command:
        try:
            command.submit(runner.run, "orders", day(2))
            eventually(lambda: rig.calls)
            dates = [("orders", day(1)), ("revenue", day(1))]
            rechecks.recheck(rig.store, rig.config, dates, checks_only=False, **SIGNED)
            rig.worker() if has_worker else rig.enter_context(served(rig.config))
            eventually(lambda: rig.blockers("revenue") or rig.standing("revenue", day(1)))
            assert rig.blockers("revenue") == {day(1): "waiting for orders, which is checked first"}
        finally:
            gate.set()
    eventually(lambda: rig.standing("revenue", day(1)))
    assert rig.standing("orders", day(1)).status == "pass"


def test_an_outage_is_one_incident_and_is_accepted_whole(rig, monkeypatch):
    monkeypatch.setattr(retries, "COMMAND_RETRY_SECONDS", ())
    ours = rig.enter_context(socket.socket())
    ours.bind((HOST, 0))  # and it never listens
    rig.configure(
        {"connections": {"far": f"postgresql://me@{HOST}:{ours.getsockname()[1]}/far"}},
        a={"connection": "far"},
        b={"connection": "far"},
    )
    runs = [rig.runner().run(name, day(1)) for name in "ab"]
    site, path = rig.enter_context(served(rig.config)), f"incidents/{runs[0].incident}"
    assert site.get("")[1].count("far is out of reach") == 1
    assert "Accept 2 dates of 2 datasets" in site.get(path)[1]
    site.post(path, {"action": "accept", "seen": site.api(path)["offer"]["seen"], **SIGNED})
    assert site.api("datasets")["incidents"]["total"] == 0


def test_muting_an_item_with_a_star_in_its_name_mutes_no_other(visit, open_site):
    volume = VOLUME | {"metrics_thresholds": {"COUNT(*)": 1.5, "COUNT(id)": 1.5}}
    project, site = open_site({"orders": {"table": "orders", "checks": [volume]}})
    page = visit(site, f"runs/{project.run('orders', '2026-03-03').run_id}")
    page.locator("[name=check]").select_option(label="COUNT(*)", force=True)
    send(page, "Mute", "a migration")
    expect(page.locator("#mutes")).to_contain_text("a migration")
    assert [item.status for item in project.run("orders", "2026-03-03").checks] == ["pass", "warn", "fail"]


def test_a_worker_runs_what_its_own_page_is_asked_for(sqlite):
    sqlite.create("t", {"ds": "text"}, [])
    config = yaml.safe_load(sqlite.config({"t": {"table": "t"}}).read_text()) | {"kafka": {"brokers": "embedded"}}
    with WorkerProcess(config) as worker:
        assert worker.cli("run", "t", "--date", day(1)).returncode == 1
        sqlite.insert("t", [(day(1),)])
        site = Site(None, f"http://{HOST}:{worker.port}/")
        [incident] = site.api("datasets")["incidents"]["worst"]
        status, page = site.post(f"incidents/{incident['id']}", {"action": "recheck", **SIGNED})
        assert status == 200 and "No worker" not in page
        run = worker.read("results", lambda runs: runs and runs[-1]["status"] == "pass")[-1]
        assert (run["change"], run["asked"]) == ("recovered", SIGNED)
