import re
from datetime import datetime, timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from feedback.learning.job import learn
from feedback.models import Alert, Feedback
from feedback.settling.settle import settle
from routing import clock
from routing.models import PromptText
from tests.support.console import audited, audits
from tests.support.making import edit, later, make_task, rate

pytestmark = pytest.mark.browser

TASK = "/tasks/support/"
MARKUP = '<img src="x"><b>bold</b> &amp; %{y}'


def visit(page, path):
    page.goto(path)
    expect(page.locator('.plot[aria-label="Loading"]')).to_have_count(0)


def serious_findings(page):
    options = {"resultTypes": ["violations"]}
    violations = Axe().run(page, options=options).response["violations"]
    serious = (each for each in violations if each["impact"] in ("serious", "critical"))
    return [(page.url, each["id"], each["nodes"][0]["html"]) for each in serious]


def open_alert(task, title="The SLA is breached"):
    Alert.objects.create(task=task, kind="breached", severity="critical", title=title, opened_at=clock.now())


def time_range(page, chart):
    return page.locator(f"#{chart} .plot").evaluate("plot => plot.layout.xaxis.range")


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 375)])
def test_every_page_is_accessible_and_fits_its_screen(page, task, small, theme, width):
    decisions = audited(task, 70, 10, at=later(days=-2)) + audits(task, 3)
    rate(decisions[-2:], "thumbs_down")
    audited(make_task("a-long-name-" * 6, [small]), 10, 30)
    make_task("new", [small])
    open_alert(task)
    learn()
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    pages = (
        "/",
        TASK,
        f"{TASK}planner/",
        "/review/",
        f"{TASK}review/",
        "/report/",
        "/system/",
        "/alerts/",
        "/password/",
    )
    findings = []
    for path in (
        *pages,
        "/login/",
        "/decisions/?feedback=complaint",
        "/decisions/?end=x",
        f"/decisions/{decisions[0].pk}/",
    ):
        visit(page, path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        findings += serious_findings(page)
    assert findings == []


def test_a_newcomer_copies_a_call_that_works_and_sees_it_arrive(page, api):
    page.reload()
    assert serious_findings(page) == []
    page.get_by_role("button", name="Copy the call").click()
    url, body = re.search(r"curl (\S+).*-d '(.*)'", page.evaluate("navigator.clipboard.readText()"), re.DOTALL).groups()
    api.post(url, content=body, headers={"Content-Type": "application/json"}).raise_for_status()
    expect(page.get_by_text("Targets held")).to_be_visible()


def test_a_task_page_refreshes_and_keeps_zoom_and_focus(page, task):
    audited(task, 40, 0, at=later(hours=-3))
    visit(page, TASK)
    page.get_by_role("link", name="24h").click()
    expect(page).to_have_url(f"{TASK}?range=24h")
    area = page.locator("#satisfaction .nsewdrag")
    area.drag_to(area, source_position={"x": 600, "y": 60}, target_position={"x": 1000, "y": 60}, force=True, steps=4)
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    zoomed = time_range(page, "satisfaction")
    page.get_by_role("link", name="small", exact=True).focus()

    audited(task, 0, 60)
    open_alert(task)
    expect(page.locator("#task-title")).to_contain_text("Breached")
    expect(page.locator("#rates .annotation")).to_have_count(1)
    expect(page).to_have_title("(1) support · SLAR Console")
    expect(page.get_by_role("link", name="small", exact=True)).to_be_focused()
    assert time_range(page, "satisfaction") == time_range(page, "rates") == zoomed

    page.get_by_role("link", name="Load the zoomed range").click()
    expect(page).to_have_url(re.compile(f"start={zoomed[0][:10]}"))


def test_an_address_shows_the_same_period_zoom_and_model_in_another_zone(page, task):
    audited(task, 40, 0, at=later(hours=-3))
    visit(page, f"{TASK}?start={later(days=-2):%F}T09:00&model=large")
    area = page.locator("#satisfaction .nsewdrag")
    area.drag_to(area, source_position={"x": 600, "y": 60}, target_position={"x": 1000, "y": 60}, force=True, steps=4)
    expect(page).to_have_url(re.compile("zoom="))
    page.get_by_label("Model to compare").select_option("small")
    expect(page).to_have_url(re.compile("%2B09%3A00&model=small&zoom="))
    expect(page.locator('.plot[aria-label="Loading"]')).to_have_count(0)
    in_tokyo = time_range(page, "satisfaction")

    other = page.context.browser.new_context(timezone_id="Asia/Kolkata", storage_state=page.context.storage_state())
    (colleague := other.new_page()).goto(page.url)
    expect(colleague.locator(".toolbar")).to_contain_text(f"{later(days=-2):%-d %b}, 05:30 to now")
    expect(colleague.locator('.plot[aria-label="Loading"]')).to_have_count(0)
    expect(colleague.get_by_label("Model to compare")).to_have_value("small")
    ends = zip(in_tokyo, time_range(colleague, "satisfaction"), strict=True)
    assert {datetime.fromisoformat(own) - datetime.fromisoformat(its) for own, its in ends} == {timedelta(hours=3.5)}
    other.close()


def test_long_model_names_cover_nothing_on_a_phone(page, task, small, large):
    for model in (small, large):
        edit(model, name=f"accounts/fireworks/models/llama_v3p1_405b_instruct_{model.name}")
    decisions = audited(task, 35, 5)
    page.set_viewport_size({"width": 375, "height": 800})
    spilling = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).map(cell => cell.innerText)"
    for path in ("/", TASK, "/report/", "/decisions/", f"/decisions/{decisions[0].pk}/"):
        visit(page, path)
        assert page.locator("main :is(tbody th, td, dt, dd):not(:has(.gauge))").evaluate_all(spilling) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        assert all(cell.bounding_box()["width"] < 220 for cell in page.locator(".model").all()[:3]), path


def test_verdicts_take_one_key_each_and_can_be_undone(page, task):
    audits(task, 3)
    visit(page, f"{TASK}review/")
    prompt, status = page.get_by_role("group", name="The user's question"), page.locator("#review [role=status]")
    page.keyboard.press("y")
    expect(status).to_contain_text("1 done")
    second = prompt.text_content()
    expect(page.locator("#say-no")).to_be_enabled()
    page.keyboard.press("n")
    expect(status).to_contain_text("2 done")
    page.keyboard.press("u")
    expect(status).to_contain_text("Taken back. 1 done")
    expect(prompt).to_have_text(second)
    assert list(Feedback.objects.order_by("received_at").values_list("satisfied", flat=True)) == [True, False, None]
    settle()
    expect(page.get_by_text("29 verdicts from verified")).to_be_visible()


def test_names_and_prompts_stay_text(page, task, large):
    edit(large, name=MARKUP)
    audits(task, 20)
    PromptText.objects.update(stored_messages=[{"role": "user", "text": MARKUP}])
    open_alert(task, MARKUP)
    visit(page, TASK)
    expect(page.locator("#models .legend")).to_contain_text(MARKUP)
    page.locator("#models .nsewdrag").hover(force=True)
    expect(page.locator("#models .hoverlayer")).to_contain_text(MARKUP)
    page.locator("#models .annotation-text-g").last.hover(force=True)
    expect(page.locator("#models .hovertext")).to_contain_text(MARKUP)
    visit(page, f"{TASK}review/")
    expect(page.get_by_role("group", name="The user's question")).to_have_text(MARKUP)


def test_the_chosen_theme_and_the_browsers_zone_outlast_the_page(page):
    page.get_by_role("button", name="Switch theme").click()
    visit(page, "/report/")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator("main")).to_contain_text("Asia/Tokyo")
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url("/login/")


def test_a_page_says_so_when_it_has_lost_the_server(page):
    page.context.set_offline(True)
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("The server is not answering")).to_be_hidden()
    page.errors.clear()  # The browser logs each request that failed.
