import pytest
from playwright.sync_api import expect

from feedback.models import Alert, Feedback
from routing import clock
from routing.models import ApiKey, PromptText, ResponseText, Task
from routing.prompts.messages import Message, ToolCall
from tests.support.alerting import make_alert
from tests.support.console import audits
from tests.support.making import edit

pytestmark = pytest.mark.browser

QUESTION = "My kettle leaks after 14 months. Is it still covered?"
CONVERSATION = [
    Message("system", "You are the support assistant of a shop. Follow the returns policy.\n" * 200),
    Message("user", "Hello"),
    Message("assistant", "Hello! **How** can I help?"),
    Message("user", "Warranty terms, section 4: small appliances. " * 300 + f"\n\n{QUESTION}"),
    Message("assistant", "", [ToolCall("c1", "find_order", '{"item": "kettle"}')]),
    Message("tool", '{"bought": "2025-11-02", "warranty_months": 24}', call_id="c1"),
]
ANSWER = (
    "## Yes, it is covered\nThe warranty lasts **24 months**.\n\n1. Pack the kettle\n2. Print the [label](https://shop.test/l)\n\n"
    '```json\n{"order": 1042,\n  "action": "replace"}\n```\n\n|Option|Days|\n|-|-|\n|Replace|3|\n|Refund|10|'
)


@pytest.fixture
def waiting(page, task):
    audits(task, 3)
    PromptText.objects.update(stored_messages=[each.as_json() for each in CONVERSATION], question=QUESTION)
    ResponseText.objects.update(text=ANSWER)


@pytest.mark.parametrize("size", [{"width": 1280, "height": 720}, {"width": 375, "height": 667}])
def test_the_question_has_the_focus_and_is_in_view_with_the_answer(page, waiting, size):
    page.set_viewport_size(size)
    page.goto("/tasks/support/review/")
    for done in ("1 done", "2 done"):
        expect(page.get_by_role("group", name="The user's question")).to_be_focused()
        expect(page.get_by_role("group", name="The user's question")).to_be_in_viewport(ratio=1)
        answer, buttons = page.get_by_role("heading", name="Yes, it is covered"), page.locator(".verdicts")
        assert 0 < answer.bounding_box()["y"] < buttons.bounding_box()["y"] - 40
        expect(page.get_by_text("Follow the returns policy")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        page.mouse.wheel(0, 2000)
        page.get_by_role("button", name="Satisfies").click()
        expect(page.locator("#review [role=status]")).to_contain_text(done)


def test_a_second_press_does_not_answer_the_audit_that_has_just_appeared(page, waiting):
    page.clock.install()
    page.goto("/tasks/support/review/")
    page.clock.pause_at(clock.now().timestamp() + 2)
    page.keyboard.press("y")
    expect(page.locator("#review [role=status]")).to_contain_text("1 done")
    page.clock.run_for(200)
    page.keyboard.press("y")
    page.clock.run_for(1000)
    page.keyboard.press("n")
    expect(page.locator("#review [role=status]")).to_contain_text("Saved: does not. 2 done")
    assert list(Feedback.objects.order_by("received_at").values_list("satisfied", flat=True)) == [True, False]


def test_the_focus_stays_with_its_alert_and_never_moves_to_anothers_button(page, task):
    last, focused, first = (make_alert(task, kind=kind) for kind in ("breached", "unreachable", "over_budget"))
    page.goto("/alerts/")
    silence = page.locator(f"#alert-{focused.pk}").get_by_role("button", name="Silence for 1 day")
    silence.focus()
    for resolved in (first, focused):
        expect(silence).to_be_focused()
        Alert.objects.filter(pk=resolved.pk).update(resolved_at=clock.now())
        page.evaluate("document.dispatchEvent(new Event('wake'))")
        expect(page.locator(f"#alert-{resolved.pk}")).to_have_count(0)
    expect(page.locator("#live")).to_be_focused()
    page.locator(f"#alert-{last.pk} summary").click()
    with page.expect_response("**/alerts/"):
        page.evaluate("document.dispatchEvent(new Event('wake'))")
    page.get_by_role("button", name="Pin to large").click()
    expect(page.locator(f"#alert-{last.pk}")).to_contain_text("Pinned to large")


def test_a_double_click_makes_one_key_and_shows_it(page):
    page.goto("/admin/routing/apikey/add/")
    page.fill("#id_name", "shop")
    held = []
    page.route("**/apikey/add/", lambda route: held.append((route, route.fetch())))  # A reply that is slow to come.
    box = page.locator("[name=_save]").bounding_box()
    page.mouse.dblclick(box["x"] + 10, box["y"] + 10, delay=100)
    while not held:
        page.wait_for_timeout(50)
    for route, reply in held:
        route.fulfill(response=reply)
    expect(page.locator("#secret")).to_contain_text(ApiKey.objects.get().prefix)


def test_an_open_form_keeps_a_colleagues_pin_and_returns_to_the_task(page, task, small):
    page.goto(f"/admin/routing/task/{task.pk}/change/")
    expect(page.get_by_text("Save it anyway")).to_be_hidden()
    edit(task, pinned_model=small)
    page.fill("#id_target", "70%")
    page.click("[name=_save]")
    expect(page.locator("#task-title")).to_contain_text("Pinned to small")
    assert Task.objects.get().target == 0.7
    page.get_by_role("button", name="Unpin").click()
    expect(page.get_by_text("is no longer pinned")).to_be_visible()
